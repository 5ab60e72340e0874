"""Keys that are embedded in a kubeconfig."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from leader.clusters.kubernetes.api import Api


def test_threads_that_load_it_at_once_each_keep_its_authority(tmp_path, monkeypatch):
    """As all of a leader's do when its token is rejected."""
    authority = base64.b64encode(b"the authority").decode()
    cluster = {"server": "https://127.0.0.1:1", "certificate-authority-data": authority}
    config = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": cluster}],
        "users": [{"name": "a", "user": {"token": "a"}}],
    }
    (file := tmp_path / "kubeconfig").write_text(json.dumps(config))
    monkeypatch.setenv("KUBECONFIG", str(file))

    with ThreadPoolExecutor(8) as pool:
        loaded = list(pool.map(lambda _: Api(None, None), range(40)))

    trusted = {Path(each._client.configuration.ssl_ca_cert).read_text() for each in loaded}
    assert trusted == {"the authority"}
