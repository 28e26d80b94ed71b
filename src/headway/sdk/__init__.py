"""The SDK. It imports only the standard library, and a framework once it is handed one.

blocks, celery, dramatiq, headway.rq   what applications and frameworks call
runs                                   one attempt of one job
canary                                 the application's checks, and a canary's way through them
drill                                  what a drill job does
quarantine                             the jobs that the server says to move aside
timeouts                               how long a broker lets a worker hold a job
services, stacks                       what an exception or a stack says about the cause
reporter                               one process's counts, and the thread that reports them
draft, state_file                      the next report, in memory and where it outlives the process
tallies, failure_sample                one queue's part of that report
adoption                               the reports that ended processes left behind
report_sender, client                  delivery
guard, native, descriptors             keep our faults, threads and files from the application
"""
