"""`auto`, straight from docs/auto.md: in the full space, with a centre for each query.

It holds for episodes of up to 200 points.
"""

import torch
from sklearn.linear_model import Ridge
from torch.nn.functional import normalize, one_hot

from fewshot.methods.auto import WITH_BASE, WITHOUT_BASE


def softened(x):
    return x.sign() * x.abs() ** 0.75


def whitened_by_base(points, base):
    classes = [softened(members) for members in base.classes()]
    means = torch.stack([members.mean(0) for members in classes])
    residuals = torch.cat([members - members.mean(0) for members in classes])
    within, axes = torch.linalg.eigh(residuals.T.cov())
    between = (means @ axes).var(0)
    scales = (1 + between / between.mean()) ** 0.21 / (1 + within / within.mean()) ** 0.7
    rest = max(len(scales) - 64, 1)
    scales[:rest] = scales[:rest].mean()
    return (points - means.mean(0)) @ axes * scales


def spread(z):
    cosines = (z @ z.T)[~torch.eye(len(z), dtype=torch.bool)]
    return (cosines.var(correction=0) + 0.1 / (len(cosines) + 10) + 1e-5).sqrt()


def auto(support, labels, query, base, steps=8):
    c, y = WITH_BASE if base else WITHOUT_BASE, one_hot(labels).to(support.dtype)
    z = softened(torch.cat([support, query]))
    z, n = normalize(whitened_by_base(z, base) if base else z), len(z)
    z = normalize(z - c.centring * n / (n + c.centring_points) * z.mean(0))
    values, axes = torch.linalg.eigh(z.T @ z)
    z = normalize(z @ axes / (values + c.ridge).sqrt())
    likeness = (c.sharpness / spread(z) * z @ z.T).fill_diagonal_(-torch.inf)
    z = normalize(z + c.smoothing * n / (n + c.smoothing_points) * likeness.softmax(1) @ z)

    support, query, shots = z[: len(y)], z[len(y) :], len(y) / y.shape[1]
    temperature = c.temperature * shots**c.temperature_growth / spread(z)
    few = max(1 - len(query) / 30, 0)
    fit = Ridge(c.linear_ridge).fit(support, y, sample_weight=shots / y.sum(0)[labels])
    linear = few * c.linear * (query.new_tensor(fit.predict(query)) - 1 / y.shape[1])
    temperature /= 1 + few * c.linear_relief
    r = query.new_zeros(len(query), y.shape[1])
    for step in range(steps + 1):
        others = r.sum(0) - r
        sums = y.T @ support + r.T @ query - r[:, :, None] * query[:, None]
        centres = sums / (y.sum(0) + others)[:, :, None]
        s = linear + temperature * (centres * (query[:, None] - c.length_penalty * centres)).sum(2)
        if step:
            mean = r.sum(0).mean()
            skew = r.sum(0).var(correction=0) / mean
            trust = (c.prior_when_skewed * skew - c.prior_when_even * c.skew) / (skew + c.skew)
            s = s + trust * (c.pseudo_count + others).log()
        r = r + c.rate * (s.softmax(1) - r)
    return c.confidence * s
