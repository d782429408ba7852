"""Which jobs must stay out of the calling process, however small they are."""

from outfold.engine.boosters import booster_of
from outfold.engine.estimators import parts
from outfold.engine.jobs import Job

# From about here, a kernel machine's fit takes seconds, in one call that Ctrl-C cannot end.
_UNINTERRUPTIBLE_ROWS = 5000


def needs_worker(job: Job, on_error: str) -> bool:
    """A member that is to be skipped if it fails must not take the caller with it."""
    for part in parts(job.member.estimator):
        module = type(part).__module__
        well_tried = module.startswith(("sklearn.", "outfold.")) or booster_of(part)
        if on_error == "skip" and not well_tried:
            return True
        kernel_machine = module.startswith("sklearn.svm") and hasattr(part, "kernel")
        if kernel_machine and len(job.train) >= _UNINTERRUPTIBLE_ROWS:
            return True
    return False
