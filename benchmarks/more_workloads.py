"""Ordinary NumPy programs from other fields, in the format of workloads.py."""

from benchmarks.workloads import floats, side


def envelope_detector(xp, samples, taps):
    phase = 0.3 * (xp.arange(len(samples)) % 1000).astype("f4")
    in_phase = xp.convolve(samples * xp.cos(phase), taps, mode="same")
    quadrature = xp.convolve(samples * xp.sin(phase), taps, mode="same")
    return xp.hypot(in_phase, quadrature)[::4].copy()


def spectrogram(xp, audio):
    frames = audio[: len(audio) // 512 * 512].reshape(-1, 512)
    frames = (frames - frames.mean(axis=1, keepdims=True)) * xp.hanning(512).astype("f4")
    power = xp.abs(xp.fft.rfft(frames, axis=1)) ** 2
    return 10 * xp.log10(power + 1e-3)


def asian_option(xp, shocks):
    prices = 100 * xp.exp(xp.cumsum(0.0001 + 0.02 * shocks, axis=1))
    payoff = xp.maximum(prices.mean(axis=1) - 100, 0)
    payoff = xp.where(prices.max(axis=1) > 130, 0, payoff)
    return payoff.mean(), payoff.std()


def moving_average_backtest(xp, prices):
    total = xp.cumsum(prices, axis=0)
    fast = (total[50:] - total[40:-10]) / 10
    slow = (total[50:] - total[:-50]) / 50
    position = xp.clip(20 * (fast - slow) / slow, -1, 1)
    gains = position[:-1] * xp.diff(xp.log(prices[50:]), axis=0)
    return gains.mean(axis=0) / gains.std(axis=0)


def kmer_spectrum(xp, bases):
    k = 8
    codes = xp.zeros(len(bases) - k + 1, dtype="i4")
    for i in range(k):
        codes = codes * 4 + bases[i : len(bases) - k + 1 + i]
    return xp.bincount(codes, minlength=4**k), ((bases == 1) | (bases == 2)).mean()


def motif_scan(xp, bases, weights):
    starts = len(bases) - len(weights) + 1
    score = xp.zeros(starts, dtype="f4")
    for i in range(len(weights)):
        score += weights[i][bases[i : i + starts]]
    return score.argmax(), xp.count_nonzero(score > 3)


def shade_sphere(xp, rays, centre, light, colour):
    rays = rays / xp.linalg.norm(rays, axis=1, keepdims=True)
    along = (rays * centre).sum(axis=1)
    gap = along**2 - (centre * centre).sum() + 4
    depth = along - xp.sqrt(xp.maximum(gap, 0))
    normals = (rays * depth[:, None] - centre) / 2
    diffuse = xp.clip((normals * light).sum(axis=1), 0, 1)
    coverage = xp.clip(gap * 10, 0, 1)
    return (coverage * (0.1 + diffuse))[:, None] * colour


def sobel_edges(xp, photo):
    rgb = photo.astype("f4")
    grey = xp.pad(0.299 * rgb[..., 0] + 0.587 * rgb[..., 1] + 0.114 * rgb[..., 2], 1, mode="edge")
    across, down = grey[:, 2:] - grey[:, :-2], grey[2:] - grey[:-2]
    gx = across[:-2] + 2 * across[1:-1] + across[2:]
    gy = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    strength = xp.sqrt(gx**2 + gy**2)
    return strength / strength.max()


def logistic_regression(xp, features, outcomes):
    weights = xp.zeros(features.shape[1])
    for _ in range(5):
        chance = 1 / (1 + xp.exp(-(features @ weights)))
        weights = weights - 0.5 * (features.T @ (chance - outcomes)) / len(outcomes)
    return weights, -xp.mean(outcomes * xp.log(chance) + (1 - outcomes) * xp.log(1 - chance))


def robust_scores(xp, readings):
    deviation = readings - xp.median(readings, axis=1, keepdims=True)
    scores = deviation / (1.4826 * xp.median(xp.abs(deviation), axis=1, keepdims=True))
    return xp.clip(scores, -1, 1).var(axis=0)


def gray_scott(xp, u, v):
    def laplacian(z):
        return xp.roll(z, 1, 0) + xp.roll(z, -1, 0) + xp.roll(z, 1, 1) + xp.roll(z, -1, 1) - 4 * z

    for _ in range(4):
        reaction = u * v * v
        u = u + 0.16 * laplacian(u) - reaction + 0.035 * (1 - u)
        v = v + 0.08 * laplacian(v) + reaction - 0.1 * v
    return u, v


def causal_attention(xp, queries, keys, values):
    length, width = queries.shape[1:]
    scores = queries @ keys.transpose(0, 2, 1) / width**0.5
    scores = xp.where(xp.tril(xp.ones((length, length), dtype=bool)), scores, -1e9)
    weights = xp.exp(scores - scores.max(axis=-1, keepdims=True))
    return (weights / weights.sum(axis=-1, keepdims=True)) @ values


def adam_steps(xp, start, target):
    weights, mean, square = start.copy(), xp.zeros_like(start), xp.zeros_like(start)
    for step in range(1, 4):
        gradient = weights - target
        gradient *= xp.minimum(1, 100 / xp.linalg.norm(gradient))
        mean += 0.1 * (gradient - mean)
        square += 0.001 * (gradient**2 - square)
        weights -= 0.01 * (mean / (1 - 0.9**step)) / (xp.sqrt(square / (1 - 0.999**step)) + 1e-4)
    return weights


def hillshade(xp, elevation):
    north, east = xp.gradient(elevation, 30.0)
    slope, aspect = xp.arctan(xp.hypot(east, north)), xp.arctan2(-east, north)
    light = 0.7071 * xp.cos(slope) + 0.7071 * xp.sin(slope) * xp.cos(5.4978 - aspect)
    return 255 * xp.clip(light, 0, 1)


def vegetation_by_zone(xp, red, infrared, zones):
    red, infrared = red.astype("f4"), infrared.astype("f4")
    index = xp.where(red > 9000, xp.nan, (infrared - red) / (infrared + red))
    greenest = xp.nanmax(index, axis=0)
    seen = ~xp.isnan(greenest)
    return xp.bincount(zones[seen], weights=greenest[seen]) / xp.bincount(zones[seen])


def cheapest_seam(xp, energy):
    cost = energy.copy()
    for row in range(1, len(cost)):
        above = cost[row - 1]
        best = above.copy()
        best[1:] = xp.minimum(best[1:], above[:-1])
        best[:-1] = xp.minimum(best[:-1], above[1:])
        cost[row] += best
    return cost[-1].copy()


def rows(n, width):
    return max(n // width, 2)


WORKLOADS = {
    program.__name__: (program, inputs, traceable)
    for program, inputs, traceable in [
        (envelope_detector, lambda r, n: [floats(r, n // 2), floats(r, 31, low=0)], True),
        (spectrogram, lambda r, n: [floats(r, n)], True),
        (asian_option, lambda r, n: [floats(r, rows(n, 252), 252)], True),
        (moving_average_backtest, lambda r, n: [floats(r, 2520, rows(n, 5040), low=90, high=110, dtype="f8")], True),
        (kmer_spectrum, lambda r, n: [r.integers(0, 4, n, dtype="u1")], False),
        (motif_scan, lambda r, n: [r.integers(0, 4, n // 2, dtype="u1"), floats(r, 12, 4)], True),
        (shade_sphere, lambda r, n: [floats(r, n // 3, 3), floats(r, 3, low=1.5, high=2), floats(r, 3), floats(r, 3, low=0)], True),
        (sobel_edges, lambda r, n: [r.integers(0, 256, (side(n // 3), side(n // 3), 3), dtype="u1")], True),
        (logistic_regression, lambda r, n: [floats(r, n // 40, 20, dtype="f8"), r.integers(0, 2, n // 40).astype("f8")], True),
        (robust_scores, lambda r, n: [floats(r, rows(n, 404), 101)], True),
        (gray_scott, lambda r, n: [floats(r, side(n // 2), side(n // 2), low=0, high=h) for h in (1, 0.3)], True),
        (causal_attention, lambda r, n: [floats(r, rows(n, 512 * 512), 512, 64) for _ in "qkv"], True),
        (adam_steps, lambda r, n: [floats(r, n // 2) for _ in "ab"], True),
        (hillshade, lambda r, n: [floats(r, side(n), side(n), low=0, high=50)], True),
        (vegetation_by_zone, lambda r, n: [*(r.integers(1, 10000, (12, side(n // 12), side(n // 12)), dtype="u2") for _ in "ab"), r.integers(0, 40, (side(n // 12), side(n // 12)), dtype="i4")], False),
        (cheapest_seam, lambda r, n: [floats(r, 256, n // 1024, low=0)], False),
    ]
}  # fmt: skip
