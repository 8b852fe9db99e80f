"""A transform, and which token is which of its rows."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from grokmetrics._support import checks, randomness
from grokmetrics._support.arithmetic import own_arithmetic
from grokmetrics._support.tensors import Array, as_tensor, at_least_float32, float64
from grokmetrics.bases._cyclic import Cyclic
from grokmetrics.bases._tables import MAX_CYCLIC_ORDER, Labeling, group_in
from grokmetrics.bases._transform import Coordinates, Transform

Role = Literal["first", "second", "answer"]


class Axis(NamedTuple):
    """How a chart shows some components, each beside its share of the dimensions by `chance`."""

    noun: str
    title: str
    components: list[int]
    chance: list[float]
    labels: list[str] | None  # None where their numbers say it all


class Basis:
    """Splits functions on some tokens into orthogonal components.

    For addition, component k is the wave of frequency k. For any other group, the components are
    its irreducible representations over the reals. Component 0 is the constant. Make one with
    `cyclic`, `from_table` or `coordinates`, or take a task's `basis`.

    Every method takes a matrix (size, width) with one row for each token, in the tokens' order.

    Attributes:
        size: The number of tokens.
        dimensions: Each component's dimension. They sum to `size`.
        components: Those that are ranked and ablated. That leaves out the constant, and in
            multiplication and division the last component, which is the token 0 alone.
        name: "plain" or "log" for waves in the plain or the discrete-log order, else "cyclic",
            "group" or "coordinates". A basis compares equal to its name.

    Examples:
        >>> Basis.cyclic(6).dimensions
        [1, 2, 2, 1]
        >>> from grokmetrics import group_task
        >>> group_task("A5").basis.dimensions
        [1, 9, 9, 16, 25]
    """

    @own_arithmetic
    def __init__(self, transform: Transform, labeling: Labeling, size: int, name: str) -> None:
        self._transform, self._labeling, self.size, self.name = transform, labeling, size, name
        self.tokens = labeling.first
        self._is_in_order = torch.equal(self.tokens, torch.arange(size))
        self._spare = torch.arange(size)[~torch.isin(torch.arange(size), self.tokens)]
        count = int(transform.component_of.max()) + 1
        self.component_of = torch.cat([transform.component_of, torch.full_like(self._spare, count)])
        self.dimensions: list[int] = self.component_of.bincount().tolist()
        self.components = range(int(transform.is_group), count)

    @classmethod
    @own_arithmetic
    def cyclic(cls, n: int) -> Basis:
        """The waves on the tokens 0 to n - 1, for addition modulo n."""
        tokens = torch.arange(checks.integer("n", n, 2))
        return cls(Cyclic(n), Labeling(tokens, tokens, tokens), n, "plain")

    @classmethod
    @own_arithmetic
    def coordinates(cls, n: int, *, block: int = 1) -> Basis:
        """Component i is row i: an input bit or a neuron. With `block`, it is a whole head."""
        transform = Coordinates(checks.integer("n", n, 1), checks.integer("block", block, 1))
        rows = torch.arange(n * block)
        return cls(transform, Labeling(rows, rows, rows), n * block, transform.name)

    @classmethod
    @own_arithmetic
    def from_table(cls, answers: Array) -> Basis:
        """The basis of the group that a table of answers is, in any labeling.

        That covers subtraction, 2a + 3b and shuffled tokens, and multiplication and division,
        whose zero is set aside. A cyclic group may have up to 4,096 elements, and any other 1,024.

        Args:
            answers: Integers (n, n), indexed [a, b]. A pair whose answer is unknown holds -1.
                A tenth of a table of 100 rows is about enough, and less for the usual operations.

        Raises:
            ValueError: If the table is no group's, as that of a² + b² is not, or too little of it
                is known to tell. The message says which.
        """
        table = as_tensor(answers).cpu()
        if table.ndim != 2 or len(table) != table.shape[1] or table.is_floating_point():
            raise ValueError(
                f"answers are {table.dtype} of shape {tuple(table.shape)}. Pass integers (n, n)."
            )
        size = checks.integer("The length of answers", len(table), 2, MAX_CYCLIC_ORDER)
        labels, ranks = table.long().unique(return_inverse=True)
        transform, labeling = group_in(
            table.long() if labels[-1] < size else ranks - int(labels[0] < 0)
        )
        if labeling.answer.max() >= size:
            raise ValueError(f"answers has over {size} distinct values, and so no basis.")
        return cls(transform, labeling, size, _name(transform, labeling.first, size))

    @own_arithmetic
    def of(self, role: Role) -> Basis:
        """The same components, for the tokens of the second operand or of the answer.

        A basis is the first operand's. The three differ only where, as in 2a + 3b, each has an
        order of its own.
        """
        checks.one_of("role", role, Labeling._fields)
        labeling = self._labeling._replace(first=getattr(self._labeling, role))
        name = _name(self._transform, labeling.first, self.size)
        return Basis(self._transform, labeling, self.size, name)

    @property
    def is_uniform(self) -> bool:
        """Whether the components are alike, as waves and coordinates are."""
        return self._transform.is_uniform

    @property
    def is_group(self) -> bool:
        """Whether the tokens are a group's elements, and so pairs of them have `answers`."""
        return self._transform.is_group

    @property
    def has_waves(self) -> bool:
        """Whether the group is cyclic, so that component k is the wave of frequency k."""
        return self._transform.has_waves

    @property
    def varying_dimensions(self) -> tuple[int, ...]:
        """The dimensions of `components` alone."""
        return tuple(self.dimensions[self.components.start : self.components.stop])

    def noun(self, count: int = 1) -> str:
        """What this many components are called: "frequency" or "inputs", say."""
        return self._transform.nouns[count != 1]

    def describe(self, component: int) -> str:
        """A component in a sentence: its number, and its dimension where those differ."""
        dimension = "" if self.is_uniform else f" (dimension {self.dimensions[component]})"
        return f"{component}{dimension}"

    @property
    def rows_noun(self) -> str:
        """What the rows of a matrix are called."""
        return "tokens" if self.is_group else "inputs"

    @property
    def order_phrase(self) -> str:
        """The order of the rows, for a sentence, where it is not the tokens' own."""
        return " in the discrete-log order" if self.name == "log" else ""

    @property
    def axis(self) -> Axis:
        """The axis of a chart over the `components`."""
        return axis_of(type(self._transform), self.components.start, self.varying_dimensions)

    def harmonics(self, components: Sequence[int], up_to: int = 4) -> set[int]:
        """The waves that a nonlinearity makes of these: multiples of one, `up_to` the fourth, and
        the sums and differences of two. Other components have none."""
        order = len(self.tokens)
        made = {times * k for k in components for times in range(2, up_to + 1)}
        made |= {k + sign * other for k in components for other in components for sign in (1, -1)}
        folded = {min(each % order, -each % order) for each in made}
        return folded - {0, *components} if self.has_waves else set()

    def shuffled(self, matrix: Tensor, seed: int) -> Tensor:
        """With no order left in it that this basis could see. Coordinates see none among rows."""
        shape = len(self.tokens), 1 if self._transform.is_group else matrix.shape[1]
        order = torch.rand(shape, generator=randomness.generator(seed), device="cpu").argsort(0)
        moved = matrix[self.tokens].take_along_dim(order.to(matrix.device), 0)
        return matrix.index_copy(0, self.tokens.to(matrix.device), moved)

    def tokens_of_rows(self, count: int) -> list[int]:
        """The token of each row of a matrix, which may be in the `short_form`."""
        return list(range(count)) if count == self.size else self.tokens.tolist()

    def short_form(self, matrix: Tensor) -> Tensor:
        """In the log basis, the rows in the order of the logarithm and without zero's."""
        return matrix[..., self.tokens, :] if self.name == "log" else matrix

    @own_arithmetic
    def splits_like(self, other: Basis) -> bool:
        """Whether the two have the same components, however they number them."""
        if self.size != other.size or self.varying_dimensions != other.varying_dimensions:
            return False
        probe = torch.randn(self.size, 2, generator=randomness.generator(0), dtype=torch.float64)
        own, theirs = (each.varying_power(probe).sort().values for each in (self, other))
        return torch.allclose(own, theirs)

    @own_arithmetic
    def by_distance(self) -> tuple[Tensor, Tensor, Tensor]:
        """Every a, b and answer, arranged so that each row holds the pairs of one a - b."""
        if not self.has_waves:
            raise ValueError(
                f"basis is {self!r}, in which pairs have no distance. Pass a cyclic one."
            )
        first, second, answer = self._labeling
        a = torch.arange(len(first))
        b = a - a[:, None]
        return first[a], second[b % len(a)], answer[(a + b) % len(a)]

    @own_arithmetic
    def answers(self) -> Tensor:
        """The table of answers (size, size), with -1 for a pair outside the group."""
        if (product := self._transform.product()) is None:
            raise ValueError("basis is of coordinates, which have no answers. Pass a group's.")
        first, second, answer = self._labeling
        table = torch.full((self.size, self.size), -1)
        table[first[:, None], second] = answer[product]
        return table

    @own_arithmetic
    def power(self, matrix: Array) -> Tensor:
        """Each component's squared norm, (components,). They sum to the matrix's squared norm."""
        rows = self._checked(matrix)
        power = float64(self._transform.power(self._elements(rows)))
        if len(self._spare):
            spare = float64(rows[..., self._spare, :]).square().sum((-2, -1))
            power = torch.cat([power, spare[..., None]], -1)
        return power.to(rows.dtype)

    @own_arithmetic
    def varying_power(self, matrix: Array) -> Tensor:
        """The float64 power of `components` alone. For a constant matrix it is exactly 0."""
        rows = self._elements(self._checked(matrix))
        if self._transform.is_group:
            rows = rows - rows[..., :1, :]  # which leaves no rounding noise to be ranked
        return self._transform.power(rows)[..., self.components.start :]

    def comparable(self, varying_power: Tensor) -> Tensor:
        """The power of `components`, for each dimension where they differ in that."""
        dimensions = varying_power.new_tensor(self.varying_dimensions)
        return varying_power if self.is_uniform else varying_power / dimensions

    def unevenness(self, varying_power: Tensor) -> Tensor:
        """The total variation between the shares of the power and those of the dimensions."""
        dimensions = varying_power.new_tensor(self.varying_dimensions)
        shares = varying_power / varying_power.sum(-1, keepdim=True)
        return (shares - dimensions / dimensions.sum()).abs().sum(-1) / 2

    def structure(self, matrices: Tensor) -> dict[str, Tensor]:
        """What a tracker stores of tables (..., tokens, width), by the column's name."""
        power, count = self.varying_power(matrices), len(self.components)
        if not self.has_waves:
            return {"concentration": self.unevenness(power)}
        # It is never the share of all the waves, which could only be 1.
        strongest = power.topk(5 if count > 5 else count // 2).values
        return {"wave_share": strongest.sum(-1) / power.sum(-1)} if count > 1 else {}

    def stored(self, matrix: Tensor) -> dict[str, Tensor | list[int]]:
        """A matrix's "spectrum" as a snapshot stores it, with what `stored_axis` needs."""
        power = self.power(matrix)
        if self.has_waves:
            return {"spectrum": power[:-1] if self.name == "log" else power}
        dimensions = [0] * self.components.start + [*self.varying_dimensions]
        return {"spectrum": power, "dimensions": dimensions}

    @own_arithmetic
    def coefficients(self, matrix: Array) -> Tensor:
        """The matrix in orthonormal coordinates. Row i belongs to `component_of[i]`."""
        rows = self._checked(matrix)
        inside = self._transform.analyze(self._elements(rows))
        return torch.cat([inside, rows[..., self._spare, :]], -2) if len(self._spare) else inside

    @own_arithmetic
    def project(self, matrix: Array, components: Iterable[int]) -> Tensor:
        """The part of the matrix that lies in these components."""
        last = len(self.dimensions) - 1
        chosen = [checks.integer("A component", each, 0, last) for each in components]
        mask = torch.isin(self.component_of, torch.tensor(chosen, dtype=torch.long))
        coefficients = self.coefficients(matrix)
        return self._rows(coefficients * mask[:, None].to(coefficients.device))

    @own_arithmetic
    def control(
        self, matrix: Array, dimension: int, seed: int, avoid: Iterable[int] = ()
    ) -> Tensor:
        """The part of the matrix in a random subspace of this dimension, apart from the constant.

        It is made of random waves or coordinates, and for any other group of random directions.
        The components in `avoid` are drawn on last. For one seed, a larger subspace holds a
        smaller.
        """
        coefficients, generator = self.coefficients(matrix), randomness.generator(seed)
        # Each component's turn to be drawn: the free ones, then the avoided, and the fixed never.
        start, count = self.components.start, len(self.components)
        turn = torch.full((len(self.dimensions),), 3 * count)
        turn[torch.randperm(count, generator=generator) + start] = torch.arange(count)
        turn[list(avoid)] += count
        turns = turn[self.component_of]
        if self.is_uniform:
            drawn = turns.argsort(stable=True)[:dimension]
            mask = torch.zeros(self.size, 1).index_fill_(0, drawn, 1)
            return self._rows(coefficients * mask.to(coefficients.device))
        directions = _random_directions(turns // count, dimension, generator)
        directions = directions.to(coefficients.dtype).to(coefficients.device)
        return self._rows(directions @ (directions.T @ coefficients))

    def ablated(self, matrix: Tensor, part: Tensor, *, is_kept: bool) -> Tensor:
        """The matrix with only this part of its `components`, or without it. The rest stays."""
        if not is_kept:
            return matrix - part
        fixed = set(range(len(self.dimensions))) - set(self.components)
        return part + self.project(matrix, fixed)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Basis):
            return self.name == other if isinstance(other, str) else NotImplemented
        same_tokens = all(map(torch.equal, self._labeling, other._labeling, strict=False))
        is_alike = (self.name, self.dimensions) == (other.name, other.dimensions) and same_tokens
        return is_alike and (self.name != "group" or torch.equal(self.answers(), other.answers()))

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"<Basis {self.name!r} on {self.size} tokens, {len(self.dimensions)} components>"

    def _checked(self, matrix: Array) -> Tensor:
        rows = as_tensor(matrix)
        if rows.ndim < 2 or rows.shape[-2] != self.size:
            raise ValueError(
                f"matrix has shape {tuple(rows.shape)}, but the basis has {self.size} tokens. "
                f"Pass ({self.size}, width), with a row for each token."
            )
        return at_least_float32(rows) if rows.is_floating_point() else float64(rows)

    def _elements(self, rows: Tensor) -> Tensor:
        return rows if self._is_in_order else rows[..., self.tokens, :]

    def _rows(self, coefficients: Tensor) -> Tensor:
        inside = self._transform.synthesize(coefficients[..., : len(self.tokens), :])
        if self._is_in_order:
            return inside
        rows = torch.cat([inside, coefficients[..., len(self.tokens) :, :]], -2)
        return rows[..., torch.cat([self.tokens, self._spare]).argsort(), :]


def axis_of(kind: type[Transform], start: int, dimensions: Sequence[int]) -> Axis:
    components = list(range(start, start + len(dimensions)))
    chance = [each / sum(dimensions) for each in dimensions]
    if kind.is_uniform or len(components) > 10:
        return Axis(kind.nouns[0], kind.nouns[0], components, chance, None)
    labels = [f"{k} ({each})" for k, each in zip(components, dimensions, strict=True)]
    return Axis(kind.nouns[0], f"{kind.nouns[0]} (dimension)", components, chance, labels)


def _random_directions(tiers: Tensor, dimension: int, generator: torch.Generator) -> Tensor:
    """Orthonormal columns (size, dimension) among the rows of tier 0, and then of tier 1."""
    directions, done = torch.zeros(len(tiers), dimension, dtype=torch.float64), 0
    for tier in (0, 1):
        rows = (tiers == tier).nonzero()[:, 0]
        needed = min(dimension - done, len(rows))
        draws = torch.randn(len(rows), len(rows), generator=generator, dtype=torch.float64)
        directions[rows, done : done + needed] = torch.linalg.qr(draws[:, :needed]).Q
        done += needed
    return directions


def _name(transform: Transform, tokens: Tensor, size: int) -> str:
    """Waves in the plain or the discrete-log order have names of their own."""
    if not transform.has_waves:
        return transform.name
    if torch.equal(tokens, torch.arange(size)):
        return "plain"
    are_powers = tokens[0] == 1 and torch.equal(tokens[:-1] * tokens[1] % size, tokens[1:])
    return "log" if are_powers and len(tokens) == size - 1 else transform.name
