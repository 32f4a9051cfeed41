"""Serialization of a fitted model to arrays and JSON.

Every stored key is a literal in this module, so renaming a field cannot change the file format.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field

from nahas_core.plugin import Bundle, Floats, NahasError, Options
from nahas_gamlss.families import Family
from nahas_gamlss.fitting import Fit
from nahas_gamlss.formulas.design import Design, Term
from nahas_gamlss.formulas.expressions import Call, Column, Equals, Expression, Number
from nahas_gamlss.formulas.factors import Category, Factor, Numeric, Polynomial, Spline
from nahas_gamlss.links import Link
from nahas_gamlss.lookup import get_component
from nahas_gamlss.objective import resolve_link

_FORMAT_VERSION = 1


class ModelStructure(Options):
    """The response, the design of each parameter, and the training observation count."""

    response: Expression
    designs: dict[str, Design]
    observations: int = Field(gt=0)


def serialize_model(structure: ModelStructure, fit: Fit) -> Bundle:
    """Return a bundle that `deserialize_model` converts back to `structure` and `fit`."""
    arrays = {
        **{f"coefficients/{name}": values for name, values in fit.coefficients.items()},
        **{f"freedom/{name}": values for name, values in fit.edf.items()},
        **{f"penalty_weights/{name}": values for name, values in fit.penalty_weights.items()},
        "covariance": fit.covariance,
    }
    info = {
        "format": _FORMAT_VERSION,
        "structure": {
            "response": _encode_expression(structure.response),
            "designs": {name: _encode_design(d) for name, d in structure.designs.items()},
            "observations": structure.observations,
        },
        "family": _encode_component("family", fit.family),
        "links": {name: _encode_component("link", link) for name, link in fit.links.items()},
        "deviance": fit.deviance,
        "iterations": fit.iterations,
    }
    return Bundle(arrays, info)


def deserialize_model(
    bundle: Bundle, instances: Sequence[Family | Link]
) -> tuple[ModelStructure, Fit]:
    """Decode `bundle`, taking any unregistered family or link from `instances`.

    Raises `ValueError`, `KeyError` or `TypeError` if `bundle` is not a valid model.
    """
    match bundle.info:
        case {
            "format": version,
            "structure": {"response": response, "designs": {**designs}, "observations": count},
            "family": family_record,
            "links": {**link_records},
            "deviance": float(deviance),
            "iterations": int(iterations),
        } if version == _FORMAT_VERSION and np.isfinite(deviance):
            structure = ModelStructure(
                response=_decode_expression(response),
                designs={str(name): _decode_design(record) for name, record in designs.items()},
                observations=count,
            )
        case _:
            raise ValueError(f"the metadata is not in format {_FORMAT_VERSION}")
    family: Family = _decode_component("family", family_record, instances)
    names = [parameter.name for parameter in family.parameters]
    links = {
        name: resolve_link(family, name, _decode_component("link", link_records[name], instances))
        for name in names
    }

    def get_arrays(prefix: str) -> dict[str, Floats]:
        return {name: bundle.arrays[f"{prefix}/{name}"] for name in names}

    fit = Fit(
        family=family,
        links=links,
        coefficients=get_arrays("coefficients"),
        covariance=bundle.arrays["covariance"],
        edf=get_arrays("freedom"),
        penalty_weights=get_arrays("penalty_weights"),
        deviance=deviance,
        iterations=iterations,
    )
    sizes = {name: sum(term.size for term in d.terms) for name, d in structure.designs.items()}
    if (
        list(sizes) != names
        or any(
            x[name].shape != (sizes[name],) for x in (fit.coefficients, fit.edf) for name in names
        )
        or fit.covariance.shape != (sum(sizes.values()),) * 2
        or not all(x.dtype == np.float64 and np.isfinite(x).all() for x in bundle.arrays.values())
    ):
        raise ValueError("the arrays are not finite float64 with the shapes of the model's terms")
    return structure, fit


def _encode_component(kind: Literal["family", "link"], instance: Family | Link) -> dict[str, Any]:
    """Record whether `instance` is the registered one, since a subclass can share its name."""
    try:
        is_registered = get_component(kind, instance.name) is instance
    except NahasError:
        is_registered = False
    return {"name": instance.name, "registered": is_registered}


def _decode_component(
    kind: Literal["family", "link"], record: Any, instances: Sequence[Family | Link]
) -> Any:
    match record:
        case {"name": str(name), "registered": True}:
            return get_component(kind, name)
        case {"name": str(name), "registered": False}:
            for instance in instances:
                if instance.name == name:
                    return instance
            raise NahasError(
                f"The model's {kind} {name!r} is an unregistered instance. Pass it in `using`."
            )
    raise ValueError(f"invalid {kind} record")


def _encode_design(design: Design) -> dict[str, Any]:
    return {
        "terms": [{"factors": list(map(_encode_factor, term.factors))} for term in design.terms],
        "offsets": list(map(_encode_expression, design.offsets)),
    }


def _decode_design(record: Any) -> Design:
    return Design(
        terms=tuple(
            Term(factors=tuple(map(_decode_factor, term["factors"]))) for term in record["terms"]
        ),
        offsets=tuple(map(_decode_expression, record["offsets"])),
    )


def _encode_factor(factor: Factor) -> dict[str, Any]:
    record: dict[str, Any] = {
        "label": factor.label,
        "expression": _encode_expression(factor.expression),
    }
    if isinstance(factor, Numeric):
        return record | {"kind": "numeric"}
    if isinstance(factor, Category):
        levels = list(factor.levels)
        return record | {"kind": "category", "levels": levels, "contrasts": factor.contrasts}
    record |= {"origin": factor.origin, "unit": factor.scale, "mixtures": factor.basis_coefficients}
    if isinstance(factor, Polynomial):
        return record | {"kind": "polynomial"}
    return record | {"kind": "spline", "cyclic": factor.cyclic, "penalty": factor.penalty}


def _decode_factor(record: Any) -> Factor:
    kind = record["kind"]
    fields = {"label": record["label"], "expression": _decode_expression(record["expression"])}
    if kind == "numeric":
        return Numeric(**fields)
    if kind == "category":
        return Category(**fields, levels=record["levels"], contrasts=record["contrasts"])
    fields |= {
        "origin": record["origin"],
        "scale": record["unit"],
        "basis_coefficients": record["mixtures"],
    }
    if kind == "polynomial":
        return Polynomial(**fields)
    if kind == "spline":
        return Spline(**fields, cyclic=record["cyclic"], penalty=record["penalty"])
    raise ValueError(f"unknown factor kind {kind!r}")


def _encode_expression(expression: Expression) -> dict[str, Any]:
    match expression:
        case Column(name=name):
            return {"kind": "column", "name": name}
        case Number(value=value):
            return {"kind": "number", "value": value}
        case Equals(column=column, text=text, label=label):
            operand = _encode_expression(column)
            return {"kind": "equals", "column": operand, "text": text, "label": label}
        case Call(function=function, arguments=arguments, label=label):
            operands = list(map(_encode_expression, arguments))
            return {"kind": "call", "function": function, "arguments": operands, "label": label}


def _decode_expression(record: Any) -> Expression:
    match record:
        case {"kind": "column", "name": name}:
            return Column(name=name)
        case {"kind": "number", "value": value}:
            return Number(value=value)
        case {"kind": "equals", "column": {"name": name}, "text": text, "label": label}:
            return Equals(column=Column(name=name), text=text, label=label)
        case {"kind": "call", "function": function, "arguments": [*arguments], "label": label}:
            operands = tuple(map(_decode_expression, arguments))
            return Call(function=function, arguments=operands, label=label)
    raise ValueError("invalid expression record")
