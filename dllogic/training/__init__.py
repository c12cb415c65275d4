"""The one training loop."""

from dllogic.training.job import Job
from dllogic.training.options import Options
from dllogic.training.run import Result, run_job

__all__ = ["Job", "Options", "Result", "run_job"]
