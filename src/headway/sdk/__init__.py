"""The SDK. It imports only the standard library, and a framework once it is handed one.

blocks, celery, headway.rq   what applications and frameworks call
runs                         one attempt of one job
services, stacks             what an exception or a stack says about the cause
recorder                     one process's counts, and the thread that reports them
ledger, state_file           the next report, in memory and where it outlives the process
outbox, client               delivery
"""
