"""Direct formulas for each distribution, in enough digits that cancellation and overflow do not matter."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

from mpmath import mp
from mpmath.calculus.quadrature import GaussLegendre

mp.dps = 80

Real = Any
Tails = tuple[Real, Real]
NODES = GaussLegendre(mp).calc_nodes(4, mp.prec)
HALF = mp.mpf(0.5)


@dataclass(frozen=True)
class Family:
    """A density, the probabilities at or below a value and above it, and the support."""

    density: Callable[..., Real]
    tails: Callable[..., Tails | None] | None = None
    support: Callable[..., tuple[Real, Real]] = lambda *_: (-mp.inf, mp.inf)
    discrete: bool = False
    # The indices of the parameters that have no derivative.
    fixed: tuple[int, ...] = ()

    def evaluate_density(self, x: Real, *p: Real) -> Real:
        if isinstance(x, list):
            return self.density(x, *p)
        lower, upper = self.support(*p)
        return self.density(x, *p) if lower <= x <= upper else mp.zero

    def evaluate_tails(self, x: Real, *p: Real) -> Tails | None:
        if self.tails is None:
            return None
        lower, upper = self.support(*p)
        if x < lower or mp.isinf(x) and x < 0 or x == lower and not self.discrete:
            return mp.zero, mp.one
        return (mp.one, mp.zero) if x >= upper else self.tails(x, *p)


def integrate_outward(f: Callable[[Real], Real], start: Real, end: Real, step: Real) -> Real:
    """The integral of `f` between `start` and `end`, on panels that double in width."""
    total, step = mp.zero, step * mp.sign(end - start)
    while start != end:
        stop = end if abs(end - start) <= abs(step) else start + step
        middle, half = (start + stop) / 2, (stop - start) / 2
        part = abs(half) * mp.fsum(w * f(middle + half * t) for t, w in NODES)
        total, start, step = total + part, stop, 2 * step
        if part < total * 1e-45:
            break
    return total


def log_concave_tails(f: Callable[[Real], Real], x: Real, derivative: Real, curvature: Real) -> Tails:
    """Return both tail probabilities of a log-concave density, by integrating away from the mode."""
    step = 1 / (abs(derivative) + mp.sqrt(curvature) + 1)
    # A value at the mode must integrate the same tail after a finite-difference perturbation.
    is_increasing = derivative > 1e-9
    outer_tail = integrate_outward(f, x, -mp.inf if is_increasing else mp.inf, step)
    return (outer_tail, 1 - outer_tail) if is_increasing else (1 - outer_tail, outer_tail)


def gamma_tails(a: Real, x: Real) -> Tails:
    if a < 1000:
        return mp.gammainc(a, 0, x, regularized=True), mp.gammainc(a, x, mp.inf, regularized=True)
    constant = mp.loggamma(a)
    return log_concave_tails(lambda u: mp.exp(a * u - mp.exp(u) - constant), mp.log(x), a - x, x)


def beta_tails(a: Real, b: Real, odds: Real) -> Tails:
    x, y = odds / (1 + odds), 1 / (1 + odds)
    if a + b < 1000:
        below, above = mp.betainc(a, b, 0, x, regularized=True), mp.betainc(b, a, 0, y, regularized=True)
        return 1 - above if y < 1e-30 else below, 1 - below if x < 1e-30 else above
    constant = mp.log(mp.beta(a, b))

    def density(t: Real) -> Real:
        return mp.exp(a * t - (a + b) * mp.log1p(mp.exp(t)) - constant)

    return log_concave_tails(density, mp.log(odds), a * y - b * x, (a + b) * x * y)


def normal_cdf(z: Real) -> Real:
    return mp.erfc(-z / mp.sqrt(2)) / 2


def normal_tails(z: Real) -> Tails:
    return normal_cdf(z), normal_cdf(-z)


def hazard_tails(h: Real) -> Tails:
    return -mp.expm1(-h), mp.exp(-h)


def swap_tails(tails: Tails) -> Tails:
    return tails[1], tails[0]


def symmetric_tails(z: Real, outside: Real) -> Tails:
    return (outside / 2, 1 - outside / 2) if z < 0 else (1 - outside / 2, outside / 2)


def t_density(x: Real, nu: Real, mu: Real, s: Real) -> Real:
    return (1 + ((x - mu) / s) ** 2 / nu) ** (-(nu + 1) / 2) / (s * mp.sqrt(nu) * mp.beta(HALF, nu / 2))


def half_t_tails(x: Real, nu: Real, s: Real) -> Tails:
    return beta_tails(HALF, nu / 2, (x / s) ** 2 / nu) if x else (mp.zero, mp.one)


def t_tails(x: Real, nu: Real, mu: Real, s: Real) -> Tails:
    return symmetric_tails(x - mu, half_t_tails(x - mu, nu, s)[1])


def gamma_density(x: Real, a: Real, b: Real) -> Real:
    return b**a * x ** (a - 1) * mp.exp(-b * x) / mp.gamma(a)


def skew_density(x: Real, alpha: Real, mu: Real, s: Real) -> Real:
    return 2 * mp.npdf(x, mu, s) * normal_cdf(alpha * (x - mu) / s)


def skew_tails(x: Real, alpha: Real, mu: Real, s: Real) -> Tails:
    z = (x - mu) / s
    derivative = alpha * mp.npdf(alpha * z) / normal_cdf(alpha * z) - z
    return log_concave_tails(lambda t: skew_density(t, alpha, 0, 1), z, derivative, 1 + alpha**2)


def wald_tails(x: Real, mu: Real, lam: Real) -> Tails:
    root = mp.sqrt(lam / x)
    second = mp.exp(2 * lam / mu) * normal_cdf(-root * (x / mu + 1))
    return normal_cdf(root * (x / mu - 1)) + second, normal_cdf(-root * (x / mu - 1)) - second


def von_mises(x: Real, mu: Real, kappa: Real) -> Real:
    return mp.exp(kappa * mp.cos(x - mu)) / (2 * mp.pi * mp.besseli(0, kappa))


def von_mises_tails(x: Real, mu: Real, kappa: Real) -> Tails:
    def mass(a: Real, b: Real) -> Real:
        extrema = [mu + k * mp.pi for k in range(-3, 4)]
        cuts = [a, *(turn for turn in extrema if a < turn < b), b]
        pieces = (sorted(pair, key=lambda t: -mp.cos(t - mu)) for pair in pairwise(cuts))
        return mp.fsum(
            integrate_outward(lambda t: mp.exp(kappa * mp.cos(t - mu)), p, q, 1 / (1 + kappa)) for p, q in pieces
        )

    normalizer = 2 * mp.pi * mp.besseli(0, kappa)
    return mass(-mp.pi, x) / normalizer, mass(x, mp.pi) / normalizer


def triangular_density(x: Real, a: Real, b: Real, c: Real) -> Real:
    return 2 / (b - a) * ((x - a) / (c - a) if x < c or c == b else (b - x) / (b - c))


def triangular_tails(x: Real, a: Real, b: Real, c: Real) -> Tails:
    tail = triangular_density(x, a, b, c) * (x - a if x < c else b - x) / 2
    return (tail, 1 - tail) if x < c else (1 - tail, tail)


def sigmoid(t: Real) -> Real:
    return 1 / (1 + mp.exp(-t))


def binomial(k: Real, n: Real, p: Real) -> Real:
    return mp.binomial(n, k) * p**k * (1 - p) ** (n - k)


def binomial_tails(k: Real, n: Real, p: Real) -> Tails:
    return (1 - p, p) if p in (0, 1) else swap_tails(beta_tails(k + 1, n - k, p / (1 - p)))


def finite_family(
    density: Callable[..., Real], support: Callable[..., tuple[Real, Real]], fixed: tuple[int, ...]
) -> Family:
    def tails(k: Real, *p: Real) -> Tails | None:
        lower, upper = (int(end) for end in support(*p))
        if upper - lower > 10_000:
            return None
        masses = [density(mp.mpf(j), *p) for j in range(lower, upper + 1)]
        return mp.fsum(masses[: int(k) - lower + 1]), mp.fsum(masses[int(k) - lower + 1 :])

    return Family(density, tails, support, True, fixed)


def interval_probability(base: Family, lower: Real, upper: Real, p: tuple[Real, ...]) -> Real:
    """The probability from `lower` to `upper`, inclusive."""
    start, end = base.evaluate_tails(lower - base.discrete, *p), base.evaluate_tails(upper, *p)
    assert start and end
    return start[1] - end[1] if start[1] < end[0] else end[0] - start[0]


def restrict_support(base: Family) -> Callable[..., tuple[Real, Real]]:
    return lambda *p: (max(base.support(*p[:-2])[0], p[-2]), min(base.support(*p[:-2])[1], p[-1]))


def truncated(base: Family) -> Family:
    def tails(x: Real, *p: Real) -> Tails:
        below, above = (
            interval_probability(base, p[-2], x, p[:-2]),
            interval_probability(base, x + base.discrete, p[-1], p[:-2]),
        )
        return below / (below + above), above / (below + above)

    def density(x: Real, *p: Real) -> Real:
        return base.evaluate_density(x, *p[:-2]) / interval_probability(base, p[-2], p[-1], p[:-2])

    return Family(density, tails, restrict_support(base), base.discrete, base.fixed + (-2, -1) * base.discrete)


def censored(base: Family) -> Family:
    def density(x: Real, *p: Real) -> Real:
        if x in p[-2:]:
            return (
                interval_probability(base, -mp.inf, x, p[:-2])
                if x == p[-2]
                else interval_probability(base, x, mp.inf, p[:-2])
            )
        return base.evaluate_density(x, *p[:-2])

    return Family(density, None, restrict_support(base), base.discrete, (*base.fixed, -2, -1))


def zero_inflated(base: Family, extra: tuple[Real, ...] = ()) -> Family:
    def tails(k: Real, psi: Real, *p: Real) -> Tails:
        probabilities = base.evaluate_tails(k, *p, *extra)
        assert probabilities
        return 1 - psi + psi * probabilities[0], psi * probabilities[1]

    def density(k: Real, psi: Real, *p: Real) -> Real:
        return (1 - psi) * (k == 0) + psi * base.evaluate_density(k, *p, *extra)

    fixed = tuple(index + 1 for index in base.fixed if index >= 0)
    return Family(density, tails, lambda _, *p: (0, base.support(*p, *extra)[1]), True, fixed)


def ordinal(cdf: Callable[[Real], Real]) -> Family:
    def density(k: Real, eta: Real, cuts: list[Real]) -> Real:
        low, high = (edge - eta for edge in [-mp.inf, *cuts, mp.inf][int(k) : int(k) + 2])
        return cdf(-low) - cdf(-high) if low > 0 else cdf(high) - cdf(low)

    return finite_family(density, lambda _, cuts: (0, len(cuts)), ())


def mixture(*components: tuple[Family, int]) -> Family:
    def split_parameters(p: tuple[Real, ...]) -> list[tuple[Family, tuple[Real, ...]]]:
        starts = [sum(count for _, count in components[:k]) for k in range(len(components))]
        return [(family, p[index : index + count]) for (family, count), index in zip(components, starts, strict=True)]

    def tails(x: Real, weights: list[Real], *p: Real) -> Tails:
        probabilities: list[Any] = [family.evaluate_tails(x, *parameters) for family, parameters in split_parameters(p)]
        return mp.fdot(weights, [pair[0] for pair in probabilities]), mp.fdot(
            weights, [pair[1] for pair in probabilities]
        )

    return Family(
        lambda x, weights, *p: mp.fdot(
            weights, [family.evaluate_density(x, *parameters) for family, parameters in split_parameters(p)]
        ),
        tails,
        lambda _, *p: (min(family.support(*parameters)[0] for family, parameters in split_parameters(p)), mp.inf),
        components[0][0].discrete,
    )


def dirichlet_beta(a: list[Real]) -> Real:
    return mp.fprod(mp.gamma(element) for element in a) / mp.gamma(mp.fsum(a))


def product_of_powers(x: list[Real], exponents: list[Real]) -> Real:
    return mp.fprod(base**power for base, power in zip(x, exponents, strict=True))


def multinomial_coefficient(k: list[Real]) -> Real:
    return mp.factorial(mp.fsum(k)) / mp.fprod(mp.factorial(element) for element in k)


def squared_mahalanobis(x: list[Real], mu: list[Real], cov: list[list[Real]]) -> Real:
    residual = mp.matrix(x) - mp.matrix(mu)
    return (residual.T * mp.matrix(cov) ** -1 * residual)[0]


def mv_normal(x: list[Real], mu: list[Real], cov: list[list[Real]]) -> Real:
    return mp.exp(-squared_mahalanobis(x, mu, cov) / 2) / mp.sqrt(mp.det(2 * mp.pi * mp.matrix(cov)))


def mv_t(x: list[Real], nu: Real, mu: list[Real], cov: list[list[Real]]) -> Real:
    constant = mp.rf(nu / 2, HALF * len(x)) / mp.sqrt(mp.det(nu * mp.pi * mp.matrix(cov)))
    return constant * (1 + squared_mahalanobis(x, mu, cov) / nu) ** (-(nu + len(x)) / 2)


def lkj(x: list[list[Real]], n: Real, eta: Real) -> Real:
    """Equation 16 of Lewandowski et al. (2009), times the Jacobian from the factor to the matrix."""
    shapes = [(n - k, eta + (n - k - 1) / 2) for k in range(1, int(n))]
    constant = mp.fprod(2 ** ((2 * eta - 2 + m) * m) * mp.beta(b, b) ** m for m, b in shapes)
    return mp.fprod(x[i][i] ** (2 * eta - 2 + n - 1 - i) for i in range(int(n))) / constant


def autoregression(x: list[Real], rho: list[Real], sigma: Real, drift: Real = 0) -> Real:
    def step(t: int) -> Real:
        if t < len(rho):
            return mp.npdf(x[t], 0, 100)
        return mp.npdf(x[t], drift + mp.fdot(rho, x[t - len(rho) : t][::-1]), sigma)

    return mp.fprod(step(t) for t in range(len(x)))


def hidden_markov(
    x: list[Real], initial: list[Real], transition: list[list[Real]], mu: list[Real], sigma: Real
) -> Real:
    """Sum the joint density over every state path."""
    emissions = [[mp.npdf(value, mean, sigma) for mean in mu] for value in x]

    def path(states: tuple[int, ...]) -> Real:
        steps = mp.fprod(transition[i][j] for i, j in pairwise(states))
        return initial[states[0]] * steps * mp.fprod(row[state] for row, state in zip(emissions, states, strict=True))

    return mp.fsum(path(states) for states in product(range(len(mu)), repeat=len(x)))


def positive_support(*_: Real) -> tuple[Real, Real]:
    return 0, mp.inf


def unit_support(*_: Real) -> tuple[Real, Real]:
    return 0, 1


def logit(x: Real) -> Real:
    return mp.log(x / (1 - x))


FAMILIES: dict[str, Family] = {
    "Normal": Family(mp.npdf, lambda x, m, s: normal_tails((x - m) / s)),
    "HalfNormal": Family(
        lambda x, s: 2 * mp.npdf(x, 0, s),
        lambda x, s: (mp.erf(x / s / mp.sqrt(2)), 2 * normal_cdf(-x / s)),
        positive_support,
    ),
    "LogNormal": Family(
        lambda x, m, s: mp.npdf(mp.log(x), m, s) / x if x else x,
        lambda x, m, s: normal_tails((mp.log(x) - m) / s),
        positive_support,
    ),
    "LogitNormal": Family(
        lambda x, m, s: mp.npdf(logit(x), m, s) / (x * (1 - x)),
        lambda x, m, s: normal_tails((logit(x) - m) / s),
        unit_support,
    ),
    "SkewNormal": Family(skew_density, skew_tails),
    "Exponential": Family(lambda x, r: r * mp.exp(-r * x), lambda x, r: hazard_tails(r * x), positive_support),
    "Gamma": Family(gamma_density, lambda x, a, b: gamma_tails(a, b * x), positive_support),
    "InverseGamma": Family(
        lambda x, a, b: gamma_density(1 / x, a, b) / x**2 if x else x,
        lambda x, a, b: swap_tails(gamma_tails(a, b / x)),
        positive_support,
    ),
    "ChiSquared": Family(
        lambda x, n: gamma_density(x, n / 2, HALF), lambda x, n: gamma_tails(n / 2, x / 2), positive_support
    ),
    "StudentT": Family(t_density, t_tails),
    "HalfStudentT": Family(lambda x, nu, s: 2 * t_density(x, nu, 0, s), half_t_tails, positive_support),
    "Cauchy": Family(lambda x, m, s: t_density(x, mp.one, m, s), lambda x, m, s: t_tails(x, mp.one, m, s)),
    "HalfCauchy": Family(
        lambda x, s: 2 * t_density(x, mp.one, 0, s), lambda x, s: half_t_tails(x, mp.one, s), positive_support
    ),
    "Laplace": Family(
        lambda x, m, b: mp.exp(-abs(x - m) / b) / (2 * b),
        lambda x, m, b: symmetric_tails(x - m, mp.exp(-abs(x - m) / b)),
    ),
    "Logistic": Family(
        lambda x, m, s: sigmoid((x - m) / s) * sigmoid((m - x) / s) / s,
        lambda x, m, s: (sigmoid((x - m) / s), sigmoid((m - x) / s)),
    ),
    "Gumbel": Family(
        lambda x, m, b: mp.exp((m - x) / b - mp.exp((m - x) / b)) / b,
        lambda x, m, b: swap_tails(hazard_tails(mp.exp((m - x) / b))),
    ),
    "Weibull": Family(
        lambda x, k, s: k / s * (x / s) ** (k - 1) * mp.exp(-((x / s) ** k)),
        lambda x, k, s: hazard_tails((x / s) ** k),
        positive_support,
    ),
    "Pareto": Family(
        lambda x, a, m: a / x * (m / x) ** a, lambda x, a, m: hazard_tails(a * mp.log(x / m)), lambda _, m: (m, mp.inf)
    ),
    "Wald": Family(
        lambda x, m, lam: mp.sqrt(lam / (2 * mp.pi * x**3)) * mp.exp(-lam * (x - m) ** 2 / (2 * m**2 * x)),
        wald_tails,
        positive_support,
    ),
    "Uniform": Family(
        lambda _, a, b: 1 / (b - a), lambda x, a, b: ((x - a) / (b - a), (b - x) / (b - a)), lambda a, b: (a, b)
    ),
    "Beta": Family(
        lambda x, a, b: x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b),
        lambda x, a, b: beta_tails(a, b, x / (1 - x)),
        unit_support,
    ),
    "Kumaraswamy": Family(
        lambda x, a, b: a * b * x ** (a - 1) * (1 - x**a) ** (b - 1),
        lambda x, a, b: hazard_tails(-b * mp.log1p(-(x**a))),
        unit_support,
    ),
    "Triangular": Family(triangular_density, triangular_tails, lambda a, b, _: (a, b)),
    "VonMises": Family(von_mises, von_mises_tails, lambda *_: (-mp.pi, mp.pi)),
    "Bernoulli": finite_family(lambda k, p: p if k else 1 - p, unit_support, ()),
    "Bernoulli(logit)": finite_family(lambda k, t: sigmoid(t if k else -t), unit_support, ()),
    "Binomial": Family(binomial, binomial_tails, lambda n, _: (0, n), True, (0,)),
    "Binomial(logit)": Family(
        lambda k, n, t: mp.binomial(n, k) * sigmoid(t) ** k * sigmoid(-t) ** (n - k),
        lambda k, n, t: swap_tails(beta_tails(k + 1, n - k, mp.exp(t))),
        lambda n, _: (0, n),
        True,
        (0,),
    ),
    "Poisson": Family(
        lambda k, r: r**k * mp.exp(-r) / mp.factorial(k),
        lambda k, r: swap_tails(gamma_tails(k + 1, r)),
        positive_support,
        True,
    ),
    "NegativeBinomial": Family(
        lambda k, m, a: mp.rf(a, k) / mp.factorial(k) * (a / (a + m)) ** a * (m / (a + m)) ** k,
        lambda k, m, a: beta_tails(a, k + 1, a / m),
        positive_support,
        True,
    ),
    "Geometric": Family(
        lambda k, p: p * (1 - p) ** (k - 1), lambda k, p: hazard_tails(-k * mp.log1p(-p)), lambda _: (1, mp.inf), True
    ),
    "BetaBinomial": finite_family(
        lambda k, a, b, n: mp.binomial(n, k) * mp.beta(a + k, b + n - k) / mp.beta(a, b), lambda *p: (0, p[2]), (2,)
    ),
    "HyperGeometric": finite_family(
        lambda x, size, k, n: mp.binomial(k, x) * mp.binomial(size - k, n - x) / mp.binomial(size, n),
        lambda size, k, n: (max(0, n + k - size), min(k, n)),
        (0, 1, 2),
    ),
    "DiscreteUniform": finite_family(lambda _, a, b: 1 / (b - a + 1), lambda a, b: (a, b), (0, 1)),
    "Categorical": finite_family(lambda k, p: p[int(k)], lambda p: (0, len(p) - 1), ()),
    "Categorical(logit)": Family(
        lambda k, t: mp.exp(t[int(k)]) / mp.fsum(mp.exp(element) for element in t),
        None,
        lambda t: (0, len(t) - 1),
        True,
    ),
    "OrderedLogistic": ordinal(sigmoid),
    "OrderedProbit": ordinal(normal_cdf),
    "Dirichlet": Family(lambda x, a: product_of_powers(x, [element - 1 for element in a]) / dirichlet_beta(a)),
    "Multinomial": Family(
        lambda k, _, p: multinomial_coefficient(k) * product_of_powers(p, k), discrete=True, fixed=(0, 1)
    ),
    "DirichletMultinomial": Family(
        lambda k, _, a: (
            multinomial_coefficient(k) * dirichlet_beta([i + j for i, j in zip(a, k, strict=True)]) / dirichlet_beta(a)
        ),
        discrete=True,
        fixed=(0,),
    ),
    "MvNormal": Family(mv_normal, fixed=(1,)),
    "MvStudentT": Family(mv_t, fixed=(2,)),
    "LKJCholesky": Family(lkj, fixed=(0,)),
    "ZeroSumNormal": Family(lambda x, s: mp.fprod(mp.npdf(element, 0, s) for element in x) / mp.npdf(0, 0, s)),
    "GaussianRandomWalk": Family(lambda x, mu, s: autoregression(x, [1], s, mu)),
    "AR": Family(autoregression),
    "HiddenMarkov": Family(hidden_markov),
    "Normal.ordered": Family(lambda x, mu, s: mp.fprod(mp.npdf(*pair, s) for pair in zip(x, mu, strict=True))),
}


def on_log_scale(base: Family) -> Family:
    def tails(k: Real, t: Real, *p: Real) -> Tails | None:
        return base.evaluate_tails(k, mp.exp(t), *p)

    return Family(lambda k, t, *p: base.evaluate_density(k, mp.exp(t), *p), tails, positive_support, True)


for name in ("Poisson", "NegativeBinomial"):
    FAMILIES[f"{name}(log)"] = on_log_scale(FAMILIES[name])
for name in ("Poisson", "Binomial", "NegativeBinomial"):
    FAMILIES[f"ZeroInflated{name}"] = zero_inflated(FAMILIES[name])
    FAMILIES[f"Hurdle{name}"] = zero_inflated(truncated(FAMILIES[name]), (mp.one, mp.inf))
FAMILIES["TruncatedNormal"] = truncated(FAMILIES["Normal"])
FAMILIES["Mixture(Normal, Normal)"] = mixture((FAMILIES["Normal"], 2), (FAMILIES["Normal"], 2))
FAMILIES["Mixture(Normal, Gamma, Cauchy)"] = mixture(
    (FAMILIES["Normal"], 2), (FAMILIES["Gamma"], 2), (FAMILIES["Cauchy"], 2)
)
FAMILIES["Mixture(Poisson, Geometric)"] = mixture((FAMILIES["Poisson"], 1), (FAMILIES["Geometric"], 1))
# A user-defined family that implements only its density.
FAMILIES["Bare(Gamma)"] = FAMILIES["Gamma"]
FAMILIES["Bare(Normal)"] = FAMILIES["Normal"]
FAMILIES["Bare(Poisson)"] = FAMILIES["Poisson"]


def get_family(name: str) -> Family:
    """The family of that name, which may end in `.truncated` or `.censored`."""
    if name in FAMILIES:
        return FAMILIES[name]
    base, modifier = name.rsplit(".", 1)
    return {"truncated": truncated, "censored": censored}[modifier](get_family(base))
