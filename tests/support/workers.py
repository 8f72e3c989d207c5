"""Choosing where a test's trials run."""


def run_plugins_on_threads(monkeypatch):
    """Keep a user's files in this process: starting workers would take most of a test's time."""
    monkeypatch.setattr("mnarbench.benchmark.execution.local.needs_process", lambda *_: False)
