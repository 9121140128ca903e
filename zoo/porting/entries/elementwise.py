"""Entries that work on each element by itself. They write out the casts that PyTorch makes silently."""

from typing import Any

from zoo.porting.values import Value, as_operand, as_tensor, require

_ON_BOOLEANS = {"+": "or", "*": "and"}


def function(name: str, n: Value, x: Value) -> str:
    return f"{name}({x if x.is_complex else x.to(n.dtype)})"


def function_of_two(name: str, n: Value, a: Any, b: Any) -> str:
    return f"{name}({as_tensor(a, n.dtype)}, {as_tensor(b, n.dtype)})"


def predicate(name: str, n: Value, x: Value) -> str:
    """Paddle asks only floats whether they are NaN or infinite."""
    return f"{name}({x if x.is_float else x.to('float32')})"


def rounding(name: str, n: Value, x: Value) -> str:
    return f"{name}({x})" if x.is_float else str(x)


def arithmetic(sign: str, n: Value, a: Any, b: Any, alpha: Any = 1) -> str:
    if n.dtype == "bool":
        require(sign in _ON_BOOLEANS and alpha == 1, "on booleans")
        return function_of_two(f"paddle.logical_{_ON_BOOLEANS[sign]}", n, a, b)
    source = f"{as_operand(a, n.dtype)} {sign} {as_operand(b, n.dtype)}"
    return source if alpha == 1 else f"{source} * {alpha}"


def divide(n: Value, a: Any, b: Any, rounding_mode: str | None = None) -> str:
    """A rounded quotient is that of what is left without the remainder: Paddle's own // differs by version."""
    if rounding_mode is None:
        return arithmetic("/", n, a, b)
    require(not str(b).startswith("float("), "with rounding, by infinity")
    dividend = as_tensor(a, n.dtype)
    divisor = as_tensor(b, n.dtype)
    rest = function_of_two("paddle.remainder" if rounding_mode == "floor" else "truncated_remainder", n, a, b)
    if n.is_float:
        return f"paddle.round(({dividend} - {rest}) / {divisor})"
    return f"({dividend} - {rest}) // {divisor}"


def power(n: Value, a: Any, b: Any) -> str:
    return f"paddle.pow({as_tensor(a, n.dtype)}, {as_operand(b, n.dtype)})"


def _dtype_of(x: Any) -> str:
    if isinstance(x, Value):
        return x.dtype or "float64"  # which holds a size, and any number that was read from a tensor
    return "float32" if isinstance(x, float) else "int64"


def compare(sign: str, n: Value, a: Value, b: Any) -> str:
    is_number = not isinstance(b, Value) or not b.dtype
    if a.is_float and is_number:
        return f"{a} {sign} {as_tensor(b, a.dtype)}"
    widest = max(a.dtype, _dtype_of(b), key=lambda dtype: ("float" in str(dtype), "64" in str(dtype), dtype != "bool"))
    return f"{a.to(widest)} {sign} {as_tensor(b, widest)}"


def clamp(n: Value, x: Value, low: Any = None, high: Any = None) -> str:
    source = str(x.to(n.dtype))
    for name, bound in (("maximum", low), ("minimum", high)):
        if bound is not None:
            source = f"paddle.{name}({source}, {as_tensor(bound, n.dtype)})"
    return source


def where(n: Value, condition: Value, a: Any, b: Any) -> str:
    if n.dtype == "bool":  # which Paddle cannot choose among
        return f'where({condition}, {as_tensor(a, "int32")}, {as_tensor(b, "int32")}).astype("bool")'
    return f"where({condition}, {as_tensor(a, n.dtype)}, {as_tensor(b, n.dtype)})"


def elu(n: Value, x: Value, alpha: float, scale: float, input_scale: float) -> str:
    if (scale, input_scale) == (1, 1):
        return f"F.elu({x}, {float(alpha)})"
    negative_part = f"paddle.expm1(paddle.clip({x}, max=0) * {input_scale}) * {alpha}"
    return f"(F.relu({x}) + {negative_part}) * {scale}"
