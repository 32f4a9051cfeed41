"""Formula parsing. formulaic expands the term algebra; factors are parsed, never evaluated."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import formulaic  # type: ignore[import-untyped]
import numpy as np
from formulaic.errors import FormulaicError  # type: ignore[import-untyped]

from nahas_core.plugin import NahasError, suggest_name
from nahas_gamlss.formulas.expressions import FUNCTIONS, Call, Column, Equals, Expression, Number

#: Functions that apply to an entire factor, with the names of their optional arguments.
SPECIAL_FUNCTIONS = {
    "C": ("reference",),
    "s": ("k", "period", "penalty"),
    "poly": ("degree",),
    "center": (),
    "scale": (),
    "offset": (),
}
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "**",
    ast.Mod: "%",
    ast.FloorDiv: "//",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.BitAnd: "&",
    ast.BitOr: "|",
}
_TOKEN_PATTERN = re.compile(
    r"""`(?P<quoted>(?:\\.|[^`\\])*)`
    | (?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')
    | (?P<verbatim>%in%|\.?\d[\d.]*(?:[eE][-+]?\d+)?|(?:np\.pi|True|False)(?![\w.])
        |[^\W\d][\w.]*+(?=\s*(?:\(|=(?!=))))
    | (?P<name>[^\W\d][\w.]*)
    | (?P<dot>\.)
    | \^""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class FactorSpec:
    """A parsed factor, before its levels or basis are estimated from data."""

    label: str
    special: str | None
    expression: Expression
    options: dict[str, Any]


def parse_formula(
    formula: str, columns: Sequence[str]
) -> tuple[Expression | None, list[list[FactorSpec]]]:
    """Return the response, if any, and the terms in R's order. The intercept has no factors.

    A dot in `formula` expands to the `columns` that the response does not reference.
    """
    try:
        return _FormulaParser().parse(formula, columns)
    except (FormulaicError, SyntaxError, ValueError, OverflowError, RecursionError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else str(error).partition("\n")[0]
        raise NahasError(
            f"The formula {formula!r} cannot be parsed: {re.sub(r'_[0-9]+_', '...', cause)}"
        ) from None


class _FormulaParser:
    """Replaces column names and strings with aliases first, so that they are not parsed as code."""

    def __init__(self) -> None:
        self.aliases: dict[Column | str, str] = {}

    def parse(
        self, formula: str, columns: Sequence[str]
    ) -> tuple[Expression | None, list[list[FactorSpec]]]:
        left, _, right = _TOKEN_PATTERN.sub(self._replace_token, formula).rpartition("~")
        if "~" in left or not right.strip():
            raise ValueError("write it as y ~ x or as ~ x.")
        response = self._parse_expression(_parse_ast(left)) if left.strip() else None
        response_columns = response.get_referenced_columns() if response else set()
        covariate_aliases = [
            self._assign_alias(Column(name=name))
            for name in columns
            if name not in response_columns
        ]
        terms = formulaic.Formula(right.replace("\0", f"({' + '.join(covariate_aliases) or 1})"))
        if not isinstance(terms, formulaic.SimpleFormula):
            raise ValueError("| is not supported.")
        return response, [
            [self._parse_factor(factor.expr) for factor in term.factors if factor.expr != "1"]
            for term in terms
        ]

    def _replace_token(self, match: re.Match[str]) -> str:
        if match["quoted"] is not None:
            return self._assign_alias(Column(name=re.sub(r"\\([`\\])", r"\1", match["quoted"])))
        if match["text"]:
            return self._assign_alias(re.sub(r"\\(['\"\\])", r"\1", match["text"][1:-1]))
        if match["name"]:
            return self._assign_alias(Column(name=match["name"]))
        return match["verbatim"] or ("\0" if match["dot"] else "**")

    def _assign_alias(self, symbol: Column | str) -> str:
        return self.aliases.setdefault(symbol, f"_{len(self.aliases)}_")

    def _resolve_alias(self, node: ast.AST) -> Column | str | None:
        name = node.id if isinstance(node, ast.Name) else None
        return next((symbol for symbol, alias in self.aliases.items() if alias == name), None)

    def _format_label(self, node: ast.AST) -> str:
        labels = {
            alias: symbol.name if isinstance(symbol, Column) else repr(symbol)
            for symbol, alias in self.aliases.items()
        }
        return re.sub(r"_\d+_", lambda match: labels.get(match[0], match[0]), ast.unparse(node))

    def _parse_factor(self, code: str) -> FactorSpec:
        node = _parse_ast(code)
        label = self._format_label(node)
        match node:
            case ast.Call(ast.Name(special), [operand, *positional], keywords) if (
                special in SPECIAL_FUNCTIONS
            ):
                option_names = SPECIAL_FUNCTIONS[special]
                options = dict(zip(option_names, positional, strict=False))
                options |= {str(keyword.arg): keyword.value for keyword in keywords}
                if len(options) < len(positional) + len(keywords) or not set(options) <= set(
                    option_names
                ):
                    raise ValueError(
                        f"write {label} as {special}({', '.join(['x', *option_names])})."
                    )
                values = {name: self._parse_constant(value) for name, value in options.items()}
                return FactorSpec(label, special, self._parse_expression(operand), values)
        return FactorSpec(label, None, self._parse_expression(node), {})

    def _parse_constant(self, node: ast.expr) -> object:
        if isinstance(text := self._resolve_alias(node), str):
            return text
        return _fold_constant(self._parse_expression(node), self._format_label(node))

    def _parse_expression(self, node: ast.expr) -> Expression:
        label = self._format_label(node)

        def build_call(function: str, *arguments: Expression) -> Call:
            if len(arguments) != FUNCTIONS[function].nin:
                raise ValueError(f"{function} takes {FUNCTIONS[function].nin} argument(s).")
            return Call(function=function, arguments=arguments, label=label)

        match node:
            case ast.Name() if isinstance(column := self._resolve_alias(node), Column):
                return column
            case ast.Constant(int(value) | float(value)) if np.isfinite(float(value)):
                return Number(value=value)
            case ast.Attribute(ast.Name("np"), "pi"):
                return Number(value=np.pi)
            case ast.UnaryOp(ast.USub(), operand):
                return build_call("-", Number(value=0), self._parse_expression(operand))
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as comparison], [right]) if isinstance(
                column := self._resolve_alias(left), Column
            ) and isinstance(text := self._resolve_alias(right), str):
                equals = Equals(column=column, text=text, label=label)
                return build_call(_OPERATORS[type(comparison)], equals, Number(value=1))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
                type(op) in _OPERATORS
            ):
                return build_call(
                    _OPERATORS[type(op)],
                    self._parse_expression(left),
                    self._parse_expression(right),
                )
            case ast.Call(ast.Name("I"), [inner], []):
                return self._parse_expression(inner)
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np"), name), arguments, []):
                if name in FUNCTIONS:
                    return build_call(name, *map(self._parse_expression, arguments))
                if name in SPECIAL_FUNCTIONS:
                    raise ValueError(f"{name}() takes a column, and cannot be inside a function.")
                if equivalent := {"pb": "s", "ps": "s", "cs": "s", "factor": "C"}.get(name):
                    raise ValueError(f"write {equivalent}() for R's {name}().")
                function_names = ["I", *SPECIAL_FUNCTIONS, *filter(str.isidentifier, FUNCTIONS)]
                raise ValueError(
                    f"{name}() is not a supported function. Compute it as a column first. "
                    f"{suggest_name(name, function_names)}"
                )
        raise ValueError(f"{label} is not a supported expression. Compute it as a column first.")


def _parse_ast(code: str) -> ast.expr:
    return ast.parse(code.strip(), mode="eval").body


@np.errstate(all="ignore")
def _fold_constant(expression: Expression, label: str) -> float:
    if isinstance(expression, Call):
        arguments = (_fold_constant(argument, label) for argument in expression.arguments)
        return float(FUNCTIONS[expression.function](*arguments))
    if not isinstance(expression, Number):
        raise ValueError(f"{label} must be a number or a string literal.")
    return expression.value
