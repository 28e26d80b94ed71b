# The real delayed_job: ruby delayed_job_app.rb URL STEP
require "active_record"
require "delayed_job_active_record"
require "erb"

url, step = ARGV
ActiveRecord::Base.establish_connection(url)
Delayed::Worker.destroy_failed_jobs = false

module Shop
  Mail = Struct.new(:outcome, :tries, :to) do
    def perform
      sleep 600 if outcome == "hang"
      raise "secret-argument" if outcome == "fail"
    end

    def max_attempts = tries
    def reschedule_at(now, _attempts) = now + 3600
  end
end

def add(outcome, tries = 3, **options)
  Delayed::Job.enqueue(Shop::Mail.new(outcome, tries, "secret"), queue: "mail", **options)
end

case step
when "fill"
  migration_version = "[#{ActiveRecord::Migration.current_version}]"
  gem_folder = Gem.loaded_specs["delayed_job_active_record"].gem_dir
  template = File.read("#{gem_folder}/lib/generators/delayed_job/templates/migration.rb")
  eval ERB.new(template).result(binding)
  CreateDelayedJobs.migrate(:up)
  add("fail", 1)
  add("fail")
  add("pass")
  add("pass", run_at: Time.now + 3600)
when "work" then Delayed::Worker.new.work_off
when "hang" then add("hang")
when "cancel" then Delayed::Job.where(attempts: 0).where("run_at > ?", Time.now).delete_all
end
