"""A folder of results."""

import json

import pandas as pd


class Folder:
    """What `revbench run` wrote."""

    def __init__(self, path):
        self.path = path
        self.results = json.loads((path / "results.json").read_text())
        self.status = self.results["status"]
        self.message = self.results["message"]

    def count(self, figure):
        return sum(counts[figure] for counts in self.results["summary"].values())

    def table(self, name):
        return pd.read_csv(self.path / f"{name}.csv")

    def estimate(self, arm, metric):
        return self.table("summary").set_index(["arm", "metric"]).estimate[arm, metric]

    def text(self, name):
        return (self.path / name).read_text()
