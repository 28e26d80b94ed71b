"""Every number that decides a verdict or an incident, with its reason.

The limits that a user sets say when delay is too long. `Spans` says for how long Headway looks
before it believes what it sees. Everything else is a constant.
"""

from functools import lru_cache

from headway.model.durations import DAY_S, HOUR_S, MINUTE_S
from headway.model.limits import Limit, Limits

HALF = 0.5
WEEK_S = 7 * DAY_S

# The budget of false alarms. The tests of chance below each get a part of it.

FALSE_ALARMS_A_DAY = 0.01
"""For one queue, by chance alone."""
FALSE_ALARMS_OF_A_TEST = FALSE_ALARMS_A_DAY / 5
"""Deaths, retries, a run of failures, a deaf worker and a lack of work are each tested."""
LEAST_JOBS_A_DAY, LEAST_WATCH_S = 100, 10 * MINUTE_S
"""A test is made at each job, so its bar rises with their rate. These steady the estimate."""

# Hearing from workers, which report about once a second.

FRESH_S = 2.5
"""A process unheard for longer may be frozen, so its last word on a call is not believed."""
REPORT_LAG_S = 3.0
"""How far the SDK's counts may trail a reading, and how long it takes to find us again."""
SDK_RETURN_S = 5.0
"""How long until the verdicts after a restart rest on reports again."""
DEAF_SLACK_S = 2.0
"""A step that comes this much later than a poll means that no worker could be heard meanwhile."""
LEAST_SILENCE_S, MOST_SILENCE_S = 3.5, 60.0
"""A worker is not gone after three missed reports, and surely is after sixty."""
REMEMBERED_S = 600.0
"""Twice as long as the SDK keeps trying to send a report, so that a repeat is always known."""
UNUSED_KEPT_S = 30.0
"""Counts wait about a poll for their source. Only while it is down do they wait longer."""
CLOCK_STEP_S = 1.0
"""What was heard further in the future than this was heard before the clock stepped back."""
PLACING_POLLS = 4
"""How long the sources have to find a reported queue before it is judged on reports alone."""
NEARLY_A_POLL = 0.9
"""No two polls are exactly `poll` apart, so what is done once a poll is due a little sooner."""
STAMP_SLACK_S = 2.0
"""Times of one event from two clocks may differ by this much. More is a wrong clock."""

COVERAGE_MEMORY_S = 10 * MINUTE_S
"""Over about this time, the work that was taken is compared with the work that was reported."""
UNREPORTED_JOBS, UNREPORTED_SHARE = 5, 0.1
"""More unreported work than this is no lost report or revoked job, but a worker without the SDK."""
COVERAGE_JOBS, COVERED_SHARE = 20, 0.05
"""All workers report again once so many jobs have been taken with no more than this missing."""

# What is carried from poll to poll.

CARRIED_S = DAY_S
"""How long a fact is carried with nothing to renew it: long enough for an hourly queue."""
MOVED_SHARE = 0.5
"""An oldest age that grew by less than this share of the time passed is another job's."""
KNOWN_SHARE = 0.5
"""A rate is known if it was counted for this share of the time."""
THIN_ABOVE = 72
"""A window with more samples is thinned, so that long limits cost no more than short ones."""
THIN_DETAIL = 10
"""A merged sample spans at most one part in so many of its age."""

LEAST_ROLL_UP_S, ROLL_UP_POLLS = 30, 3
"""A stored sample that spans more than both is taken for a roll-up."""

REPORTED_FAILURES_KEPT_S = MINUTE_S
"""A source may show a job as dead this long after its worker reported the failure."""

# Failures.

WIDE_JOBS, WIDE_JOBS_IN_ONE_SERVICE = 3, 2
"""When so many different jobs fail, no single one is to blame. A shared service says more."""
UNFOLLOWABLE_JOBS = 5
"""In an outage of so many jobs, some attempts were spent unseen."""
MANY_JOBS = 10
"""With this many jobs failing, the odd success no longer makes it a passing fault."""
MAJORITY = 0.5
"""More than this share of failures or running jobs in one service puts the blame on it."""
ERROR_DECAY = 0.7
"""An error's weight shrinks by this at each poll with failures, so the present one is named."""
BAD_WORKER_CHANCE = 1e-5
"""A worker is blamed only if its run of failures would be this unlikely on a sound one."""
SOUND_FAILURE_SHARE = 0.25
"""The other workers are a yardstick only while fewer of their jobs fail than this."""
BAD_WORKER_MARGIN = 1.5
"""A queue's failures are a bad worker's alone, unless they are this many times as many."""
CONVINCING_PASSES = 3
"""So many successes elsewhere show that a failure is the job's or the worker's own."""
IN_FLIGHT_S = 1.0
"""A job that succeeds this soon after a failure was under way already, and proves nothing."""
POISON_KILLS = 2
"""One death of a worker may be chance. Two with the same job are not."""
POISON_STRIKES = 2
"""How many of a job's failures must be its own fault before it is called poison."""
EPIDEMIC_JOBS = 5
"""So many jobs that keep failing in the same way have a cause in common."""

EARLY_POISON_ATTEMPTS, EARLY_POISON_S = 3, 15 * MINUTE_S
"""At a long back-off, a job that alone keeps failing for this long need not use up its attempts."""
BLIP_S = 2 * MINUTE_S
"""Services refuse work for up to this long on ordinary days, and the retries then pass."""
LASTING_S = 3 * MINUTE_S
"""On default limits, failures that will be retried are sent once they have gone on this long."""
BLAME_S = 70.0
"""Deaths are sent only after this time, by which one bad worker would have been named."""
SPELL_MARGIN, MOST_SPELL_S = 2, 30 * MINUTE_S
"""Recurring spells of retries, as at a rate limit, may last twice as long as before, up to this."""
MOST_SPELL_SHARE = 0.98
"""A spell in which nothing at all passes is an outage, however often it recurs."""
NAMED_ERROR_SHARE = 0.8
"""With less of the failures than this, an error is named only as the commonest."""
UNKNOWN_SHARE = 0.05
"""The share of failures that is assumed where there is no history."""
LEAST_STREAK_CHANCE = 1e-3
"""With no history, a run of failures must be this unlikely at that share."""

# Shares of failures.

SHARE_SIGMAS = 2.5
"""The usual share is taken at the upper end of its confidence interval, this many sigmas up."""
LEAST_USUAL_SHARE, MOST_USUAL_SHARE = 0.002, 0.3
"""A flawless record does not make one failure a rise, and most jobs failing is never usual."""
RISE_ODDS = 5
"""A real rise is one to this many times the usual odds of failing."""
LEAST_RISE_OF_DEATHS, LEAST_RISE_OF_RETRIES = 0.05, 0.25
"""And to at least this share. A failed attempt that is retried costs far less than a lost job."""
MOST_RAISED_SHARE = 0.9
"""So that even after a total outage it takes more than one success to end the rise."""
RECOVERY_SCORE = 8
"""A rise is over when the usual share explains the latest jobs better by a factor of e to this."""
RISE_LINGERS_S = 75.0
"""A busy queue gets there in a moment, and a rise must stay long enough to be told."""
SPELL_GAP_S = 15 * MINUTE_S
"""A rise that is confirmed again after a longer pause is another blip, not a lasting one."""
ERROR_MEMORY_S = 5 * MINUTE_S
"""The error that a rise is put down to is the commonest over about this time."""
CRITICAL_SHARE = 0.25
"""A rise is critical if this share of jobs is lost for as long as the critical wait."""
ANCHOR_FAILURES, ANCHOR_JOBS = 20, 2000
"""With so many of either, a share is known well enough to hold later ones to."""
CREEP, CREEP_SHARE = 2, 0.01
"""It may then creep to twice that and a point more, so that a slow decline still alerts."""
SET_SHARE_JOBS, SET_SHARE_DEATHS = 20, 2
"""A `failures` limit is held against at least so many jobs, where there are so many lately."""
PILE_RATIO, PILE_MARGIN = 3, 5
"""With no count of successes, failed jobs must pile up this far beyond their usual number."""
PILE_LAG_S = 30 * MINUTE_S
"""Their average over this time becomes usual only once as much time again has passed."""
PILE_RENEWAL = 0.25
"""A pile that a blip left gets fewer new failures than this share of its size."""
PILE_REPEATS, PILE_LEAVERS = 0.25, 0.3
"""Retries are getting through if fewer of the failed jobs fail again, and more leave the pile."""

# Kinds of error.

ERRORS_KNOWN_PASSES = 200
"""If one job in 50 died, one would have shown among so many, 98 times in 100."""
RARE_ERROR_SHARE, UNSEEN_DEATHS = 0.05, 7
"""A kind this rare may be a usual one, unless so many of it were due before the first was seen.

Chance hides that many once in a thousand times."""
ERRORS_KNOWN_DEATHS = 30
"""A kind that makes an eighth of the deaths would have shown among so many, 98 times in 100."""
ERRORS_KNOWN_S = 3 * DAY_S
"""In a quiet queue, this long without a new kind has to do."""
MOST_SURPRISES = 5
"""With more new kinds in a week, being new is usual here."""
ISOLATED_PASSES = 15
"""A new error is no outage beginning once so many jobs have passed with no second death."""
RECURRING_JOBS, REPEATING_SHARE = 3, 0.1
"""Failing again and again is usual if so many jobs, and this share of those that fail, do it."""
ATTEMPTS_SLACK = 2
"""The first job to reach some number of attempts is compared with those this far behind it."""
MOST_USUAL_ATTEMPTS = 30
"""No system gives a job more attempts by default."""

# Dropped jobs.

USUAL_LOST_SHARE = 0.1
"""Where jobs expire or are rejected on any day, up to this share of them is no fault."""

# Deploys.

AFTER_DEPLOY_S, DEPLOY_TAKES_S = 30 * MINUTE_S, 2 * MINUTE_S
"""A deploy is named for a fault that began this soon after its mark, or just before it."""

# Running jobs.

KNOWN_RUNS = 5
"""With fewer runs of a task, a long one is shown as a first long job, and not sent."""
UNNAMED_RUNS_KNOWN_S = 3 * DAY_S
"""The same where tasks cannot be told apart, as a rare long task takes days to show."""
FIRST_JOB_S = 4 * HOUR_S
"""Even a first long job is sent after this time."""
LONG_RUN_RATIO, LONG_RUN_SHARE = 1.5, 0.99
"""A job is shown past this many times its task's longest run, or its 99th percentile if it holds
up work."""
FAR_RUN_RATIO, FAR_RUN_DOUBT = 3, 10
"""It is sent past 3 + 10 / n times the longest of n runs: the fewer, the less they say."""
RUN_CREEP = 3
"""The longest usual run may grow to this many times that of a task's first week."""

STUCK_RUN_RATIO = 5
"""A job that has run this many times the usual is taken to be stuck."""
STUCK_CALLS = 2
"""One stuck call proves little against a service, unless it holds up the whole queue."""
STUCK_WORKER_JOBS = 2
"""One long job does not make its worker stuck."""
SLOWDOWN_RATIO = 4
"""Jobs that take this many times the usual are the cause of a backlog, not their number."""
SLOWDOWN_LOAD = 1.5
"""A slow task is blamed only if it makes all the work together take this many times as long."""
SLOWDOWN_JOBS = 3
"""A slowdown is measured on at least so many jobs, against at least so many usual ones."""
NAMED_CALL_S, CALL_DECAY = 1.5, 0.9
"""The SDK names the service of a job that has run a second. Each poll, earlier ones count less."""
START_GAP_RUNS = 2
"""Workers are still at it if a job has started within so many mean run times."""

# Backlogs. Counts of random arrivals vary by their square root, which is called the noise.

REAL_BACKLOG_JOBS = 5
"""Every busy queue has a few jobs waiting. Only more are said to be draining."""
LEAST_STEP_JOBS, LEAST_GROWTH_JOBS = 2, 3
"""A backlog that moves by fewer jobs has neither leapt nor fallen, or not grown."""
STEP_NOISES, PEAK_NOISES = 1.5, 2
"""A leap or a fall counts past so many times the noise, and so does the rise before a peak."""
NOISE_FLOOR_JOBS = 2
"""Added to the moves of a backlog whose flow is unknown, so that the noise is never nil."""
BUSY_SAMPLES, RAMP_SAMPLES = 3, 2
"""Capacity is measured on at least three samples, and not on the two in which a backlog began."""
BURST_PATIENCES = 2
"""A burst is fresh for two sustained spans: one to stand still, and one to show its fall."""
GROWTH_PARTS = 4
"""Overload grows in each quarter of a span. A burst fills only one or two of them."""
GROWTH_PART_SHARE = 0.1
"""Each quarter must hold this share of the whole growth."""
GROWTH_WIDENING = 1.5
"""Slow growth shows only over a longer span, so ever longer ones are tried."""
GROWTH_LOOKBACKS = (0.25, 0.5, 1, 1.5, 2)
"""Growth that ended so many sustained spans ago still counts, which keeps it from flapping."""
NEEDED_SLACK = 0.98
"""A load of 4.05 slots is 4 measured roughly, and must not be rounded up to 5."""
BUSY_SHARE = 0.75
"""Slots that are busy for more of the time let random arrivals queue up."""
PERCENTILE_JOBS = 20
"""With fewer recent starts, the percentiles of the wait are taken from the whole window."""

FLOWING_RATIO = 4
"""A wait this many times what the backlog explains is that of a few jobs that others overtake."""
RISEN_SHARE = 1.1
"""A backlog that is this much higher than a horizon ago has grown, however unevenly."""
DRAINED_NOISES = 3
"""A critical wait is excused only by a fall of so many times the noise since the highest peak."""

STUCK_HEAD_SHARE = 0.95
"""An oldest age that has kept up with the clock this well has been that of one and the same job."""

# Usual waits.

RECURRING = 2
"""A pause or a batch is usual once it has ended by itself so many times."""
USUAL_WAIT_MARGIN = 1.25
"""A wait is shown past this many times the usual one."""
BACKLOGS_KEPT_S = 5 * WEEK_S
"""Long enough to have seen a monthly batch twice."""
LEAST_BATCH_WAIT_S, MOST_BATCH_WAIT_S = 3 * MINUTE_S, 2 * HOUR_S
"""A shorter backlog is only a pause. No batch excuses a longer wait while it still grows."""
BATCH_LIKENESS, BATCH_MARGIN = 2, 1.5
"""A backlog is the usual batch if its rates are within a factor of 2, and its wait within 1.5."""

LONG_JOBS_MARGIN = 2
"""A wait behind long jobs varies much, and is usual up to twice the longest before."""
PAUSE_MARGIN = 2
"""Slow jobs leave a backlog in steps. It is blocked only by a pause twice as long as the others."""

# Gaps in the work.

LEAST_SILENCE_OF_WORK_S = 20 * MINUTE_S
"""A producer's deploy may take this long."""
GAP_RATIO, TASK_GAP_RATIO = 3, 4
"""A gap is unexplained past this many times the longest before. Many tasks get many chances."""
KNOWN_GAPS, KNOWN_TASK_GAPS = 30, 100
"""Of n random gaps, the next passes three times their longest with a chance of 6 / n cubed."""
HOUR_SEEN_S = 30 * MINUTE_S
"""An hour of the week is known once it has been watched this long."""
RECENT_WORK_S, STEADY_WORK_S = 10 * MINUTE_S, HOUR_S
"""The rate just before a gap is compared with that of the time before."""
ABRUPT_SHARE = 0.4
"""Work that had fallen below this share of its rate was winding down, as it does at night."""
YOUNG_GAP_WATCH_S = 45 * MINUTE_S
"""With less than a week of history, only an abrupt stop after this much steady work is sent."""
YOUNG_GAP_S = 2 * HOUR_S
"""Such a stop is a finding only this long, since it may be the first night that Headway sees."""
LEAST_NIGHT_S = 4 * HOUR_S
"""A first gap this long, in hours that have not been seen before, is taken for a night."""
SAME_TIME_S = 90 * MINUTE_S
"""A gap that begins this near the time of day of an earlier one is a habit, and is learned."""
MISSED_WORK_S = 20 * MINUTE_S
"""So many minutes that usually have work must be missed. Chance does it once in e to the 20."""

# Workers.

DEAF_SCORE = 21
"""A worker is deaf if chance would pass it over for so long once in e to this, a billion times."""
SHARE_OF_STARTS_JOBS = 2000
"""About how many of the latest starts make up a worker's usual share."""

# Keeping baselines.

HALF_LIFE_S, FADE_EVERY_S = 4 * WEEK_S, 6 * HOUR_S
"""What has been learned counts half as much after four weeks."""
FORGOTTEN = 0.3
"""A weight below this is dropped, so one run is remembered for seven weeks."""
GAP_FADING = 0.25
"""The longest gaps fade four times as slowly, since holidays are rare."""
TASK_KEPT_S = 9 * WEEK_S
"""A task or an error that has not been seen for this long is forgotten."""
ACCEPTED_MARGIN = 1.5
"""What a user calls normal is allowed this many times over, as it may not have peaked yet."""
SAVE_IN_TROUBLE_S, SAVE_AT_LEAST_S = MINUTE_S, 30 * MINUTE_S
"""How often a baseline is stored. A crash loses no more learning than this."""
LEAST_SEED_S = HOUR_S
"""History must hold this much more than a young baseline to take its place."""
SAVE_YOUNG_SHARE = 0.25
"""A young one is stored whenever this share of it is new."""

# Remedies.

QUARANTINE_POLLS = 2.5
"""How long a job must stay poison, so that an outage which is just beginning can show."""


class Spans:
    """The spans of observation that follow from one queue's limits, in seconds."""

    def __init__(self, poll: float, wait: Limit, run: Limit, shortest_run: float) -> None:
        self.horizon = max(2 * wait.critical, 5 * wait.warn, 24 * poll)
        """How far back the window reaches, and how long a past event stays a finding."""
        self.recall = max(self.horizon, 10 * MINUTE_S)
        """How far back a restart looks, for the facts that the last sample carries."""
        self.sustained = max(1.25 * wait.warn, 4 * poll)
        """The least that counts as a trend: longer than any burst that stays within `warn`."""
        steady = max(self.sustained, min(wait.critical, 10 * poll))
        self.rates = min(steady, max(5 * MINUTE_S, 4 * poll))
        """Behind the rates: long enough to steady them, and short enough to be current."""
        self.unbroken = 10 * poll + 10
        """Samples that are further apart have a break between them."""
        self.settling = 2.5 * poll
        """After a start or a break it takes three polls to see a queue move."""
        self.silence = min(max(min(wait.warn, wait.critical / 2), LEAST_SILENCE_S), MOST_SILENCE_S)
        """How long a worker may go unheard before it is gone."""
        self.unlisted = 2 * max(poll, FRESH_S)
        """A failed job may be between two lists at one poll, but not at two."""
        self.young = min(wait.warn, shortest_run) / 4
        """What is younger matters to no verdict, and is not worth finding out or storing."""
        self.untroubled_wait = wait.warn / 4
        """While work waits longer, run times are not taken as usual."""
        self.lately = wait.warn / 2
        """What has happened within half the wait limit is still going on."""
        self.lately_run = run.warn / 2
        """The same for running jobs, which finish only so often."""
        self.canary_patience = max(wait.warn / 4, 1.0)
        """Short enough that one canary can be lost, and the next succeed, before any warning."""

        # Holds of incidents. They end in half polls, since no two are exactly `poll` apart.
        self.confirm_critical, self.confirm_warning = 0.5 * poll, 1.5 * poll
        """One more poll, or two: the deadline leaves only four to spare."""
        self.recovery = min(self.sustained, 120 * poll)
        """Longer than the warning limit, which a fault that is still there takes to show again."""
        self.verdict_gap = max(self.sustained, 3 * poll + 20)
        """Verdicts that are further apart count towards no hold."""


_spans = lru_cache(1024)(Spans)


def spans_of(limits: Limits) -> Spans:
    shortest_run = limits.run.warn
    if limits.tasks:
        shortest_run = min([shortest_run, *(each.run.warn for _, each in limits.tasks if each.run)])
    return _spans(limits.poll, limits.wait, limits.run, shortest_run)


def graze_s(limit: Limit) -> float:
    """How long something may graze a warning limit. It ends before the critical one."""
    return min(limit.warn / 4, limit.critical - limit.warn)


def fresh_verdict_s(poll: float, timeout: float) -> float:
    """How long a verdict is good for: two polls may be missed, and two reads may time out."""
    return 3 * poll + 2 * timeout


def lately_s(seconds: float) -> float:
    """What has happened within half of a limit or an age is still going on."""
    return seconds / 2
