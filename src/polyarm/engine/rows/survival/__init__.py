"""Survival times. Every family turns a time t and a predictor x into w = u(t) + c x, which has a standard law.

A `clock` gives u and c, and a `law` the density and survival of w. An event adds log f(w) + log u'(t), and a censored
time log S(w). Under proportional hazards u is the log cumulative hazard, c is 1 and S(w) = exp(-exp(w)). Under
accelerated failure u is log(t) / sigma, and c is -1 / sigma.
"""
