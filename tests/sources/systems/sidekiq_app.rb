# Writes to Redis through the real Sidekiq. Run as a script, it takes one call a line:
# [url, name, arguments]. Required by `sidekiq -r`, it only defines the job.
require "sidekiq"
require "socket"

Redis.silence_deprecations = true if Redis.respond_to?(:silence_deprecations=)

class ConnectionRefusedError < StandardError; end

class SendMail
  include Sidekiq::Worker
  sidekiq_retry_in { 3600 }

  def perform(_secret, how = {})
    sleep if Thread.current[:hold]
    sleep how["seconds"] if how["seconds"]
    TCPSocket.new("127.0.0.1", how["port"]) if how["port"]
    raise ConnectionRefusedError, "secret-argument was refused" if how["fail"]
  end
end

return unless $PROGRAM_NAME == __FILE__

require "sidekiq/launcher"
require "sidekiq/api"
Sidekiq.logger = Logger.new(nil)
Sidekiq.options[:error_handlers].clear

module Calls
  extend self

  def enqueue(queue:, delay: nil, count: 1, how: {}, fields: {})
    job = {"class" => SendMail, "queue" => queue, "args" => [[$argument, how]] * count}
    job["at"] = Time.now.to_f + delay if delay
    Sidekiq::Client.push_bulk(job.merge(fields)).last
  end

  # A failure is run at once, as it may have to overtake the queue's other jobs.
  def fail(queue:, how: {"fail" => true}, fields: {})
    jid = enqueue(queue: queue, how: how, fields: fields)
    Sidekiq.redis { |redis| redis.rpush("queue:#{queue}", redis.lpop("queue:#{queue}")) }
    complete(queue: queue)
    jid
  end

  def complete(queue:)
    begin
      processor(queue).send(:process_one)
    rescue ConnectionRefusedError, SystemCallError
      # Sidekiq raises it again once it has arranged the retry.
    end
    Sidekiq::Launcher.flush_stats
    nil
  end

  def hold(queue:)
    sleep 1 - Time.now.to_f % 1 # A start is stamped in whole seconds.
    (@held ||= []) << Thread.new do
      Thread.current[:hold] = true
      processor(queue).send(:process_one)
    end
    sleep 0.01 while Sidekiq::Processor::WORKER_STATE.size.zero?
    beat(queues: [queue])
  end

  def beat(queues:, quiet: false)
    launcher = Sidekiq::Launcher.new(Sidekiq.options.merge(queues: queues, concurrency: 1))
    launcher.instance_variable_set(:@done, quiet)
    launcher.send(:heartbeat)
    launcher.identity
  end

  # What the poller does once their time has come.
  def retry_all
    Sidekiq::RetrySet.new.each(&:add_to_queue)
    nil
  end

  def clear(queue:)
    Sidekiq::Queue.new(queue).clear
    nil
  end

  def close
    @held&.each { |thread| thread.kill.join }
    Sidekiq::Processor::WORKER_STATE.clear
    Sidekiq::Processor::PROCESSED.reset
    nil
  end

  def processor(queue)
    options = {queues: [queue], strict: true}
    Sidekiq::Processor.new(nil, options.merge(fetch: Sidekiq::BasicFetch.new(options)))
  end
end

$stdout.sync = true
current = nil
$stdin.each_line do |line|
  url, name, given, $argument = JSON.parse(line)
  Sidekiq.redis = {url: current = url} if url != current
  puts JSON.generate(value: Calls.public_send(name, **given.transform_keys(&:to_sym)))
rescue => error
  puts JSON.generate(error: error.full_message(highlight: false))
end
