"""The functions that make a whole variable of a formula, such as factor() and ns(), with R's keywords.

Each is read as it would be spelt, so that ["=", keyword, value] is an argument that is not at its default.
"""

import math
from collections.abc import Sequence

from regcli.core import limits
from regcli.core.errors import UsageError
from regcli.core.report import Expression
from regcli.core.text import listed, suggestion
from regcli.tables.expression import CONDITIONS, nodes, operands
from regcli.tables.meaning import ExpressionReader
from regcli.tables.syntax import Call, Items, Name, Node, Number, Prefix, ungrouped

_FEWEST_SPLINE_COLUMNS = {"ns": 1, "bs": 3, "s": 2}
_MOST_BREAKS = 200
_SIZE_KEYWORDS = ("df", "k")
_TRUTHS = {"TRUE": True, "True": True, "true": True, "T": True}
_TRUTHS |= {"FALSE": False, "False": False, "false": False, "F": False}


class VariableReader(ExpressionReader):
    def variable(self, node: Node) -> Expression:
        """Read what stands between a formula's operators."""
        if not isinstance(node, Call):
            return self.read(node)
        match node.function:
            case "C" | "factor" | "as.factor":
                return self._factor(node)
            case "cut":
                return self._cut(node)
            case "poly":
                return self._poly(node)
            case "ns" | "bs" | "s":
                return self._spline(node)
            case "offset":
                return ["offset", self.read(_arguments(node, "offset(log(t))", ["x"])["x"])]
            case "cbind":
                counts = _arguments(node, "cbind(successes, failures)", ["successes", "failures"])
                return ["cbind", *(self._unscaled(count, "cbind") for count in counts.values())]
        return self.read(node)

    def read(self, tree: Node) -> Expression:
        expression = super().read(tree)
        for node in nodes(expression):
            if not _takes_scaled(node) and any(map(is_scaled, operands(node))):
                raise UsageError(
                    "scale() is learned from the rows in use, so it cannot decide which those are, or their "
                    "levels. It takes only sums, products and whole powers, as in I(scale(a) + scale(b)^2)."
                )
        return expression

    def _unscaled(self, node: Node, function: str) -> Expression:
        expression = self.read(node)
        if is_scaled(expression):
            raise UsageError(f"{function}() takes no scale(). Give it the column in its own units.")
        return expression

    def _call(self, call: Call) -> Expression:
        """Unlike the other functions of a formula, scale() may stand within arithmetic."""
        if call.function != "scale":
            return super()._call(call)
        arguments = _arguments(call, "scale(x)", ["x"], ["center", "scale"])
        switches = [
            ["=", keyword, ["logical", False]]
            for keyword in ("center", "scale")
            if not _truth(arguments, keyword, default=True)
        ]
        return ["scale", self._read(arguments["x"]), *switches]

    def _factor(self, call: Call) -> Expression:
        function = call.function
        if call.keywords:
            raise UsageError(f"Write {function}(x). To choose the first level, add --reference x=LEVEL")
        argument = ungrouped(_arguments(call, f"{function}(x)", ["x"])["x"])
        if isinstance(argument, Call) and argument.function == "cut":
            return self._cut(argument)
        values = self._unscaled(argument, function)
        if values[0] in CONDITIONS:  # it is a category already
            return values
        return ["C" if values[0] == "column" else "factor", values]

    def _cut(self, call: Call) -> Expression:
        usage = "cut(x, c(0, 5, 10))"
        arguments = _arguments(call, usage, ["x", "breaks"], ["labels", "include.lowest", "right"])
        breaks = self._numbers(arguments["breaks"], usage)
        if not 2 <= len(breaks) <= _MOST_BREAKS or len(set(breaks)) < len(breaks):
            raise UsageError(
                f"cut() takes from 2 to {_MOST_BREAKS} different breaks, and no count of bands. "
                f"Write {usage}."
            )
        cut = ["cut", self._unscaled(arguments["x"], "cut"), _as_list(breaks)]
        if "labels" in arguments:
            cut.append(["=", "labels", ["c", *self._labels(arguments["labels"], len(breaks) - 1)]])
        if _truth(arguments, "include.lowest", default=False):
            cut.append(["=", "include.lowest", ["logical", True]])
        if not _truth(arguments, "right", default=True):
            cut.append(["=", "right", ["logical", False]])
        return cut

    def _labels(self, node: Node, count: int) -> list[Expression]:
        is_listed = isinstance(node, Call | Items)
        labels = self.items(node) if is_listed else []
        texts = {label[1] for label in labels if label[0] == "text"}
        if not len(labels) == len(texts) == count:
            raise UsageError(
                f'labels= takes a different text for each of the {count} bands, as in c("low", "high").'
            )
        return labels

    def _numbers(self, node: Node, usage: str) -> list[float]:
        """Read a list of plain numbers, among which Inf is infinity."""
        match ungrouped(node):
            case Call("c", members, keywords) if not keywords:
                return [number for member in members for number in self._numbers(member, usage)]
            case Items(members):
                return [number for member in members for number in self._numbers(member, usage)]
            case Name("Inf" | "inf") | Prefix("+", Name("Inf" | "inf")):
                return [math.inf]
            case Prefix("-", Name("Inf" | "inf")):
                return [-math.inf]
        items = self.items(node)
        if any(item[0] != "number" for item in items):
            raise UsageError(f"Breaks and knots are plain numbers, as in {usage}.")
        return [item[1] for item in items]

    def _poly(self, call: Call) -> Expression:
        call = _with_keyword(call, "degree")
        usage = f"poly(x, degree), with a degree from 1 to {limits.DEGREE}"
        arguments = _arguments(call, usage, ["x", "degree"], keywords=["raw"])
        if not _truth(arguments, "raw", default=True):
            raise UsageError(
                "poly() gives plain powers, which fit and predict as R's orthogonal ones do. Drop raw=FALSE."
            )
        match ungrouped(arguments["degree"]):
            case Number(int(degree)) if 0 < degree <= limits.DEGREE:
                return ["poly", self.read(arguments["x"]), ["number", degree]]
        raise UsageError(f"Write {usage}.")

    def _spline(self, call: Call) -> Expression:
        """Read a spline. ["surface", x, z] is s(x, z)."""
        kind = call.function
        least = _FEWEST_SPLINE_COLUMNS[kind]
        usage = f"{kind}(x, df), with df from {least} to {limits.SPLINE_COLUMNS}"
        arguments = _arguments(
            _with_keyword(call, "df"), usage, ["x"], ["df"], [] if kind == "s" else ["knots"]
        )
        x = self.read(arguments["x"])
        size = ungrouped(arguments["df"]) if "df" in arguments else None
        if "knots" in arguments:
            if size is not None:
                raise UsageError(f"The knots of {kind}() settle its df. Give one or the other.")
            return [kind, x, ["=", "knots", _as_list(self._knots(arguments["knots"], kind))]]
        if isinstance(size, Number):
            if isinstance(size.value, int) and least <= size.value <= limits.SPLINE_COLUMNS:
                return [kind, x, ["number", size.value]]
        elif kind == "s" and not call.keywords:
            return ["s", x] if size is None else ["surface", x, self.read(size)]
        raise UsageError(f"Write {usage}.")

    def _knots(self, node: Node, kind: str) -> list[float]:
        knots = self._numbers(node, f"{kind}(x, knots=c(3, 6))")
        most = limits.SPLINE_COLUMNS - _FEWEST_SPLINE_COLUMNS[kind]
        if not 0 < len(knots) <= most or not all(map(math.isfinite, knots)):
            raise UsageError(f"{kind}() takes from 1 to {most} finite knots.")
        return knots


def is_scaled(expression: Expression) -> bool:
    return any(node[0] == "scale" for node in nodes(expression))


def _takes_scaled(node: Expression) -> bool:
    """Tell whether an operation gives a number whatever centre and spread its operands turn out to have."""
    match node:
        case ["/", _, ["number", _]] | ["^", _, ["number", int()]]:
            return bool(node[0] == "/" or node[2][1] > 0)
    return node[0] in ("+", "-", "*", "abs")


def keywords_of(call: Expression) -> dict[str, Expression]:
    return {part[1]: part[2] for part in operands(call) if part[0] == "="}


def _as_list(numbers: Sequence[float]) -> Expression:
    return ["c", *(["number", number] for number in numbers)]


def _with_keyword(call: Call, size: str) -> Call:
    """Give R's df= and mgcv's k= the name that a function has for its size."""
    keywords = {
        size if keyword in _SIZE_KEYWORDS else keyword: node for keyword, node in call.keywords.items()
    }
    if len(keywords) < len(call.keywords):
        raise UsageError(f"{call.function}() has its {size} twice. Drop one.")
    return Call(call.function, call.arguments, keywords)


def _arguments(
    call: Call,
    usage: str,
    required: Sequence[str],
    optional: Sequence[str] = (),
    keywords: Sequence[str] = (),
) -> dict[str, Node]:
    """Match a call's arguments to their names. The `keywords` cannot be given by position."""
    known = [*required, *optional, *keywords]
    for keyword in call.keywords:
        if keyword not in known:
            raise UsageError(
                f"{call.function}() takes no {keyword}=.{suggestion(keyword, known)} "
                f"It takes {listed(known)}."
            )
    open_places = [name for name in (*required, *optional) if name not in call.keywords]
    arguments = dict(zip(open_places, call.arguments, strict=False)) | call.keywords
    if len(call.arguments) > len(open_places) or not arguments.keys() >= set(required):
        raise UsageError(f"{call.function}() cannot be used in this way. Write {usage}.")
    return {name: arguments[name] for name in known if name in arguments}


def _truth(arguments: dict[str, Node], keyword: str, default: bool) -> bool:
    match arguments.get(keyword):
        case None:
            return default
        case Name(word) if word in _TRUTHS:
            return _TRUTHS[word]
    raise UsageError(f"{keyword}= takes TRUE or FALSE.")
