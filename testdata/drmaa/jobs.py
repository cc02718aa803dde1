"""Runs jobs through python-drmaa. TestDRMAA gives it a cluster of 4 slots."""

import os
import tempfile
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import drmaa
from drmaa import JobControlAction as Action
from drmaa import JobState as State

ANY, ALL = drmaa.Session.JOB_IDS_SESSION_ANY, drmaa.Session.JOB_IDS_SESSION_ALL
HELD = drmaa.JobSubmissionState.HOLD_STATE
INDEX = drmaa.JobTemplate.PARAMETRIC_INDEX
AT_GATE = "until [ -e gate ]; do sleep 0.05; done"


class Jobs(unittest.TestCase):
    def setUp(self):
        self.dir = Path(tempfile.mkdtemp(dir=Path.home()))
        self.s = drmaa.Session()
        self.s.initialize()
        self.addCleanup(self.s.exit)
        self.addCleanup(self.s.control, ALL, Action.TERMINATE)

    def template(self, script="true", **attributes):
        usual = dict(remoteCommand="/bin/sh", args=["-c", script], workingDirectory=str(self.dir))
        return drmaa.JobTemplate(**usual | attributes)

    def submit(self, script="true", **attributes):
        return self.s.runJob(self.template(script, **attributes))

    def read(self, name):
        return (self.dir / name).read_text()

    def until(self, job, state):
        while (now := self.s.jobStatus(job)) != state:
            self.assertNotIn(now, [State.DONE, State.FAILED])
            time.sleep(0.02)

    def test_a_job_gets_its_attributes(self):
        (self.dir / "in").write_text("from stdin\n")
        job = self.submit(
            args=["-c", 'cat; echo "$0|$1|$COLOUR|$JOB_NAME|$PWD|$NSLOTS"; echo oops >&2', "two words", "gf:$HOME"],
            jobName="it's", jobEnvironment={"COLOUR": "a=b,c"}, nativeSpecification="-N loses -pe smp 2",
            workingDirectory="$drmaa_hd_ph$/" + self.dir.name,
            inputPath=":$drmaa_wd_ph$/in", outputPath="somehost:out:1,2", errorPath=f":{self.dir}")
        info = self.s.wait(job)
        self.assertEqual(info[:7], (job, True, False, "", False, False, 0))
        self.assertEqual(self.read("out:1,2"), f"from stdin\ntwo words|gf:$HOME|a=b,c|it's|{self.dir}|2\n")
        self.assertEqual(self.read(f"it's.e{job}"), "oops\n")
        usage = {name: float(value) for name, value in info.resourceUsage.items()}
        self.assertTrue(0 < usage["submission_time"] <= usage["start_time"] <= usage["end_time"], usage)
        self.assertGreater(usage["maxvmem"], 0)

    def test_a_script_and_the_present_environment(self):
        (self.dir / "script").write_text('#$ -N named -o loses -j y\necho "$JOB_NAME $LATE $1" >&2\n')
        os.environ["LATE"] = "set after the import"
        self.s.wait(self.submit(remoteCommand=str(self.dir / "script"), args=["arg"], nativeSpecification="-b n -V -o out"))
        self.assertEqual(self.read("out"), "named set after the import arg\n")

    def test_a_job_is_reaped_once_and_keeps_its_state(self):
        for code, state in [(0, State.DONE), (3, State.FAILED)]:
            job = self.submit(f"exit {code}")
            self.assertEqual(self.s.wait(job).exitStatus, code)
            self.assertRaises(drmaa.InvalidJobException, self.s.wait, job)
            self.assertEqual(self.s.jobStatus(job), state)
        self.assertRaises(drmaa.InvalidJobException, self.s.wait, ANY)

    def test_signals_and_limits(self):
        self.assertEqual(self.s.wait(self.submit("kill -USR1 $$"))[1:4], (False, True, "SIGUSR1"))
        self.assertTrue(self.s.wait(self.submit(AT_GATE, hardWallclockTimeLimit=b"0:1")).hasSignal)
        self.assertEqual(self.s.wait(self.submit(remoteCommand="/no/such/program")).exitStatus, 127)

    def test_hold_release_and_timeouts(self):
        job = self.submit(AT_GATE, jobSubmissionState=HELD)
        after = self.submit(nativeSpecification=f"-hold_jid {job}")
        self.assertEqual([self.s.jobStatus(j) for j in (job, after)], [State.USER_ON_HOLD, State.SYSTEM_ON_HOLD])
        for timeout in 0, 1:
            self.assertRaises(drmaa.ExitTimeoutException, self.s.wait, job, timeout)
        self.assertRaises(drmaa.ExitTimeoutException, self.s.wait, ANY, 0)
        self.assertRaises(drmaa.ExitTimeoutException, self.s.synchronize, [ALL], 0, True)
        self.s.control(job, Action.RELEASE)
        self.until(job, State.RUNNING)
        for action, error in [
            (Action.HOLD, drmaa.HoldInconsistentStateException), (Action.RELEASE, drmaa.ReleaseInconsistentStateException),
            (Action.SUSPEND, drmaa.SuspendInconsistentStateException), (Action.RESUME, drmaa.ResumeInconsistentStateException),
        ]:
            self.assertRaises(error, self.s.control, job, action)
        self.s.control(ALL, Action.HOLD)
        (self.dir / "gate").touch()
        self.s.synchronize([job])
        self.assertTrue(self.s.wait(job, 0).hasExited)
        self.assertEqual(self.s.jobStatus(after), State.USER_ON_HOLD)
        self.s.control(ALL, Action.RELEASE)
        self.assertEqual(self.s.wait(ANY).jobId, after)

    def test_terminate(self):
        running, later = self.submit(AT_GATE), self.submit(startTime="2099/01/01 00:00")
        self.until(running, State.RUNNING)
        self.assertEqual(self.s.jobStatus(later), State.QUEUED_ACTIVE)
        self.s.control(running, Action.TERMINATE)
        self.assertTrue(self.s.wait(running).hasSignal)
        self.s.control(ALL, Action.TERMINATE)
        self.assertTrue(self.s.wait(later, 0).wasAborted)
        self.assertEqual([self.s.jobStatus(j) for j in (running, later)], [State.FAILED] * 2)

    def test_bulk(self):
        for i in 1, 4, 7:
            (self.dir / f"d{i}").mkdir()
        jt = self.template("pwd; exit $((SGE_TASK_ID - 1))", workingDirectory=f"{self.dir}/d{INDEX}", outputPath=f":out.{INDEX}")
        jobs = self.s.runBulkJobs(jt, 1, 8, 3)
        array = jobs[0].split(".")[0]
        self.assertEqual(jobs, [f"{array}.{i}" for i in (1, 4, 7)])
        self.assertEqual([self.s.wait(j).exitStatus for j in jobs], [0, 3, 6])
        self.assertEqual([self.s.jobStatus(j) for j in jobs], [State.DONE, State.FAILED, State.FAILED])
        self.assertEqual(self.read("d4/out.4"), f"{self.dir}/d4\n")
        for bad in array, f"{array}.2", f"{array}.10", f"{array}.1-7:3":
            self.assertRaises(drmaa.InvalidJobException, self.s.wait, bad)

    def test_members_end_by_themselves(self):
        jobs = self.s.runBulkJobs(self.template(f"[ $SGE_TASK_ID = 2 ] || {AT_GATE}", jobSubmissionState=HELD), 1, 9, 1)
        self.s.control(jobs[8], Action.TERMINATE)
        self.assertTrue(self.s.wait(jobs[8]).wasAborted)
        for job in jobs:
            self.s.control(job, Action.RELEASE)
        self.assertEqual(self.s.wait(ANY).jobId, jobs[1])
        self.until(jobs[0], State.RUNNING)
        self.s.control(jobs[0], Action.TERMINATE)
        self.assertTrue(self.s.wait(jobs[0]).hasSignal)
        self.assertEqual(self.s.jobStatus(jobs[7]), State.QUEUED_ACTIVE)
        (self.dir / "gate").touch()
        self.s.synchronize([ALL], dispose=True)
        self.assertEqual([self.s.jobStatus(j) for j in jobs[1:8]], [State.DONE] * 7)
        self.assertRaises(drmaa.InvalidJobException, self.s.wait, jobs[4])

    def test_threads_reap_each_job_once(self):
        jt = self.template(outputPath=":/dev/null", joinFiles=True)
        with ThreadPoolExecutor(8) as pool:
            jobs = list(pool.map(self.s.runJob, [jt] * 20)) + self.s.runBulkJobs(jt, 1, 40, 1)
            self.assertCountEqual(pool.map(lambda _: self.s.wait(ANY).jobId, jobs), jobs)

    def test_jobs_outlive_their_session(self):
        job = self.submit(AT_GATE + "; exit 5")
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(self.s.wait, job)
            self.until(job, State.RUNNING)
            self.s.exit()
            self.assertIsInstance(waiting.exception(), drmaa.NoActiveSessionException)
        self.assertRaises(drmaa.InvalidContactStringException, self.s.initialize, "/no/such/profile")
        self.s.initialize(self.s.contact)
        self.assertRaises(drmaa.AlreadyActiveSessionException, self.s.initialize)
        self.assertRaises(drmaa.InvalidJobException, self.s.wait, ANY)
        (self.dir / "gate").touch()
        self.assertEqual(self.s.wait(job).exitStatus, 5)

    def test_bad_input(self):
        value, form, denied = drmaa.InvalidAttributeValueException, drmaa.InvalidAttributeFormatException, drmaa.DeniedByDrmException
        for attribute, bad, error, words in [
            ("remoteCommand", "", denied, "drmaa_remote_command"),
            ("nativeSpecification", "-nonsense", value, "-nonsense"),
            ("nativeSpecification", "-t 1-3", value, "drmaa_run_bulk_jobs"),
            ("nativeSpecification", "-verify", value, "only for qsub"),
            ("nativeSpecification", "-q nowhere", denied, "nowhere"),
            ("nativeSpecification", "-pe smp 999", denied, "999"),
            ("jobName", "a/b", value, "slash"),
            ("jobSubmissionState", "asleep", value, "drmaa_hold"),
            ("outputPath", ":" + INDEX, value, "bulk"),
            ("startTime", "noon", form, "hh:mm"),
            ("hardWallclockTimeLimit", 60, form, "as bytes"),
            ("jobEnvironment", {"": "x"}, form, "NAME=VALUE"),
            ("transferFiles", "io", drmaa.InvalidArgumentException, "drmaa_transfer_files"),
        ]:
            with self.subTest(bad), self.assertRaisesRegex(error, words):
                self.submit(**{attribute: bad})
        for span in (0, 3, 1), (3, 2, 1), (1, 3, 0), (-1, 3, 1):
            self.assertRaises(drmaa.InvalidArgumentException, self.s.runBulkJobs, self.template(), *span)
        self.assertRaises(denied, self.s.runBulkJobs, self.template(), 1, 2**31 - 1, 1)
        self.assertRaises(drmaa.InvalidArgumentException, self.s.wait, ANY, -2)
        for job in "", "0", "last", "999999", "1.x":
            self.assertRaises(drmaa.InvalidJobException, self.s.jobStatus, job)
            self.assertRaises(drmaa.InvalidJobException, self.s.wait, job)
            self.assertRaises(drmaa.InvalidJobException, self.s.synchronize, [job])
            self.assertRaises(drmaa.InvalidJobException, self.s.control, job, Action.TERMINATE)


unittest.main()
