<?php
// The real queue of Laravel, from Debian's packages: php laravel_app.php URL STEP
namespace App\Jobs;

use Illuminate\Container\Container;
use Illuminate\Contracts;
use Illuminate\Queue;
use Illuminate\Support\Facades\Facade;

foreach (["Database", "Queue", "Events", "Bus"] as $part) {
    require "Illuminate/$part/autoload.php";
}

class SendMail
{
    public $backoff = 3600;

    public function __construct(public $outcome, public $tries = 3, public $to = "secret") {}

    public function handle()
    {
        if ($this->outcome == "hang") sleep(600);
        if ($this->outcome == "fail") throw new \RuntimeException("secret-argument");
    }
}

class Quiet implements Contracts\Debug\ExceptionHandler
{
    public function report(\Throwable $e) {}
    public function shouldReport(\Throwable $e) {}
    public function render($request, \Throwable $e) {}
    public function renderForConsole($output, \Throwable $e) {}
}

[, $url, $step] = $argv;
$app = Container::getInstance();
$app->instance(Contracts\Container\Container::class, $app);
$app->instance("events", $events = new \Illuminate\Events\Dispatcher($app));
$app->instance(Contracts\Events\Dispatcher::class, $events);
$app->instance(Contracts\Bus\Dispatcher::class, new \Illuminate\Bus\Dispatcher($app));
$database = new \Illuminate\Database\Capsule\Manager($app);
$database->addConnection(["url" => $url, "prefix" => "shop_"]);
$app->instance("db", $db = $database->getDatabaseManager());
Facade::setFacadeApplication($app);
$queues = new Queue\Capsule\Manager($app);
$queues->addConnection(["driver" => "database", "table" => "jobs", "queue" => "mail"]);
$queue = $queues->getConnection();

if ($step == "fill") {
    $stubs = dirname((new \ReflectionClass(Queue\Worker::class))->getFileName()) . "/Console/stubs";
    foreach (["jobs" => "Jobs", "failed_jobs" => "Failed"] as $table => $class) {
        $names = ["{{table}}" => $table, "{{tableClassName}}" => $class];
        eval("?>" . strtr(file_get_contents("$stubs/$table.stub"), $names));
        (new ("Create{$class}Table")())->up();
    }
    $queue->push(new SendMail("fail", 1));
    $queue->push(new SendMail("fail"));
    $queue->push(new SendMail("pass"));
    $queue->later(3600, new SendMail("pass"));
}
if ($step == "hang") $queue->push(new SendMail("hang"));
if ($step == "cancel") $db->table("jobs")->where("attempts", 0)->delete();
if ($step == "work") {
    $failed = new Queue\Failed\DatabaseUuidFailedJobProvider($db, "default", "failed_jobs");
    $events->listen(Queue\Events\JobFailed::class, fn ($event) => $failed->log(
        "database", $event->job->getQueue(), $event->job->getRawBody(), $event->exception
    ));
    $worker = new Queue\Worker($queues->getQueueManager(), $events, new Quiet(), fn () => false);
    for ($turn = 0; $turn < 3; $turn++) {
        $worker->runNextJob("default", "mail", new Queue\WorkerOptions(sleep: 0));
    }
}
