"""Drills: each causes one failure on a staging queue, and grades the running monitor.

monitor     what a drill asks of the monitor
stage       sends drill jobs, watches, and clears up
grader      the checks that drills share
scripts     the four drills
series      checks that it is safe, and runs them in turn
scorecard   the outcome
"""
