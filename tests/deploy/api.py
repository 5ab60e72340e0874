"""A release's API, through its Service."""

import contextlib
import threading

import urllib3

from tests.support.waiting import until


class Api:
    def __init__(self, url, token, **tls):
        self._url = url
        # A connection for each request, so that the Service picks a replica each time.
        headers = {"Authorization": f"Bearer {token}", "Connection": "close"}
        self._pool = urllib3.PoolManager(headers=headers, retries=False, timeout=20, **tls)

    def request(self, method, path, body=None):
        response = self._pool.request(method, f"{self._url}/api/v1{path}", json=body)
        assert response.status < 300, response.data
        return response

    def page(self, path):
        return self._pool.request("GET", self._url + path).data

    def job(self, job_id="job"):
        return self.request("GET", f"/jobs/{job_id}").json()

    def submit(self, repo, job_id="job"):
        self.request("POST", "/jobs", {"repo": repo, "id": job_id})

    def await_end(self, job_id="job"):
        return until(lambda: (job := self.job(job_id))["ended"] and job, seconds=180)

    def await_answer(self):
        def answers():
            with contextlib.suppress(AssertionError, urllib3.exceptions.HTTPError):
                return self.request("GET", "/me")

        until(answers)

    @contextlib.contextmanager
    def never_failing(self):
        """Asks it again and again meanwhile."""
        answers, done = [], threading.Event()

        def ask():
            while not done.wait(0.1):
                try:
                    answers.append(self.job()["state"])
                except (AssertionError, urllib3.exceptions.HTTPError) as error:
                    answers.append(repr(error))

        (asking := threading.Thread(target=ask)).start()
        try:
            yield
        finally:
            done.set()
            asking.join()
        print(f"{len(answers)} requests")
        assert set(answers) == {"running"}
