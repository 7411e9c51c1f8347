"""Some of `scipy.special`, as operations that fuse. Only complex arguments need SciPy."""

from clarray._routines.special import erf, erfc, expit, gamma, gammaln, logit, ndtr, xlogy

__all__ = ["erf", "erfc", "expit", "gamma", "gammaln", "logit", "ndtr", "xlogy"]
