"""Which jobs must stay out of the calling process, however small they are."""

from outfold.engine.estimators import is_well_tried, parts
from outfold.engine.jobs import Job

# From about here, a kernel machine's fit takes seconds, in one call that Ctrl-C cannot end.
_UNINTERRUPTIBLE_ROWS = 5000


def needs_worker(job: Job, on_error: str) -> bool:
    """A member that is to be skipped if it fails must not take the caller with it."""
    for part in parts(job.member.estimator):
        module = type(part).__module__
        if on_error == "skip" and not is_well_tried(part):
            return True
        kernel_machine = module.startswith("sklearn.svm") and hasattr(part, "kernel")
        if kernel_machine and len(job.train) >= _UNINTERRUPTIBLE_ROWS:
            return True
    return False
