"""Rewrites preprocessed CUDA as C++ that uses `simulator/native/include/sim/launch.h`, and preserves line numbers."""

from collections import defaultdict
from itertools import count

from cudatool.frontend.source.declarations import Declaration
from cudatool.frontend.source.preprocessed import PreprocessedSource
from cudatool.simulator.execution_space_check import iter_execution_space_attributes

_SPACES = {"__shared__": "shared", "__constant__": "constant", "__managed__": "managed", "__device__": "device"}
_ALIGNED = " __attribute__((aligned(sim::VARIABLE_ALIGNMENT))) "
_UNOPTIMIZED = ' __attribute__((optimize("O0"), no_sanitize("return"))) '
_DYNAMIC_SYMBOL = ' __asm__("_ZN3sim14dynamic_sharedE") '
_NOT_IN_LOCAL_ARRAY = frozenset(
    {"return", "else", "do", "delete", "new", "throw", "case", "goto", "sizeof", "using"}
    | {"static", "extern", "typedef", "constexpr", "const", *_SPACES}
)
_VLA_MESSAGE = "device code cannot have an array whose size is not a constant"


class Rewriter:
    """Collects the edits of `source`. User code also gets checks of its local arrays and its calls."""

    def __init__(self, source: PreprocessedSource, is_user_code: bool) -> None:
        self._source, self._tokens, self._name_counter = source, source.tokens, count()
        self._replaced: dict[int, str] = {}
        self._before, self._after = defaultdict[int, str](str), defaultdict[int, str](str)
        for index, token in enumerate(self._tokens):
            if token in _SPACES or token in ("__global__", "__host__"):
                self._replaced[index] = ""
            elif token == "__noinline__" and source.get_token(index - 1) not in "(,":
                self._replaced[index] = "__attribute__((noinline))"
            elif token == "__launch_bounds__" and index + 1 in source.partners:
                self._remove_span(range(index, source.partners[index + 1] + 1))
            elif "<<<" in (token, token + source.get_token(index + 1)) and source.get_token(index - 1) != "operator":
                self._rewrite_launch(index)
        self._after.update(iter_execution_space_attributes(source) if is_user_code else ())
        for declaration in source.unit.declarations:
            if declaration.parameter_list is None and source.get_token(declaration.head.stop) == ";":
                self._rewrite_device_variables(declaration.head, function=None)
        for function in source.unit.functions:
            self._rewrite_function(function, is_user_code)

    def render_text(self) -> str:
        """Return the C++ text."""
        parts, offset = [], 0
        for index in sorted({*self._replaced, *self._before, *self._after}):
            parts += [self._source.text[offset : self._source.locations[index].offset]]
            parts += [self._before[index], self._replaced.get(index, self._tokens[index]), self._after[index]]
            offset = self._source.get_end_offset(index)
        return "".join(parts) + self._source.text[offset:]

    def _remove_span(self, span: range) -> None:
        self._replaced.update(dict.fromkeys(span, ""))

    def _generate_name(self, name: str) -> str:
        return f"sim_{next(self._name_counter)}_{name}"

    def _rewrite_launch(self, start: int) -> None:
        """`k<<<grid, block>>>(arguments)` becomes `k(arguments), sim::launch(grid, block)`."""
        source, first = self._source, start + 1 + (self._tokens[start] == "<<")
        for index in source.iter_outermost(range(first, len(self._tokens)), skips_templates=False):
            if self._tokens[index] == ";":
                return
            if self._tokens[index : index + 4] == [">", ">", ">", "("] and index + 3 in source.partners:
                self._remove_span(range(start, index + 3))
                self._after[source.partners[index + 3]] += f", sim::launch({source.format_span(range(first, index))})"
                return

    def _rewrite_function(self, function: Declaration, is_user_code: bool) -> None:
        if "__global__" in function.specifiers:
            self._rewrite_kernel(function)
        elif self._may_lack_return(function):  # nvcc only warns, but g++ would treat the function's end as unreachable
            self._before[self._find_specifiers_start(function)] += _UNOPTIMIZED
        tokens = set(self._source.get_tokens(function.body))
        if function.runs_on_device or "__device__" in tokens:
            checks_locals = is_user_code and function.runs_on_device and "constexpr" not in function.specifiers
            self._rewrite_statements(function.body, function, checks_locals, may_wrap="goto" not in tokens)

    def _may_lack_return(self, function: Declaration) -> bool:
        if function.is_in_class or function.has_qualified_name or function.name == "main":
            return False
        has_return = "return" in self._source.get_tokens(function.body)
        return not has_return and not function.specifiers & {"void", "auto", "constexpr"}

    def _find_specifiers_start(self, function: Declaration) -> int:
        index = function.head.start
        if self._tokens[index] == "template":
            return (self._source.find_template_end(index + 1, function.head.stop) or index) + 1
        return index + 2 * self._source.get_token(index + 1).startswith('"')

    def _rewrite_kernel(self, kernel: Declaration) -> None:
        source, types, descriptors = self._source, [], ""
        for parameter in source.split_at_commas(kernel.parameters):
            name = source.find_declared_name(parameter)
            if name is None or "..." in source.get_tokens(parameter):
                types.append(source.format_span(source.strip_initializer(parameter)))
            else:
                types.append(f"decltype({self._tokens[name]})")
                descriptors += f', sim::parameter("{self._tokens[name]}", {self._tokens[name]}, 0)'
        bounds = [source.get_contents(index + 1) for index in kernel.head if self._tokens[index] == "__launch_bounds__"]
        threads = source.format_span(source.split_at_commas(bounds[0])[0]) if bounds else "1024"
        self._after[kernel.body.start] += (
            f' static const sim::Kernel sim_kernel = {{"{kernel.name}", __PRETTY_FUNCTION__, int({threads})}};'
            f" if (sim::is_untyped(&sim_kernel, (void (*)({', '.join(types)}))nullptr)) return;"
            " sim::defer(&sim_kernel, [=]() mutable -> void {"
        )
        self._before[kernel.body.stop - 1] += f"}}{descriptors});"
        for index in kernel.body:
            if self._tokens[index] in ("__func__", "__FUNCTION__"):
                self._replaced[index] = f'"{kernel.name}"'

    def _rewrite_statements(self, body: range, function: Declaration, checks_locals: bool, may_wrap: bool) -> None:
        """`body` includes its brackets. `may_wrap` is false if a jump could cross the declaration of a `sim::Local`."""
        source, start = self._source, body.start + 1
        is_switch = source.get_token(source.partners.get(body.start - 1, 0) - 1) == "switch"
        for index in source.iter_outermost(range(start, body.stop - 1), skips_templates=False):
            token, statement = self._tokens[index], range(start, index)
            if token == ";" and self._tokens[body.start] == "{":
                if not self._rewrite_device_variables(statement, function) and checks_locals:
                    self._rewrite_local_arrays(statement, may_wrap and not is_switch)
                start = index + 1
            elif token in "({" and not (token == "{" and source.is_class_head(statement)):
                end = source.partners[index]
                self._rewrite_statements(range(index, end + 1), function, checks_locals, may_wrap)
                if token == "{" and source.get_token(end + 1) not in (";", ","):
                    start = end + 1
            elif token == ":" and source.get_token(start) in ("case", "default"):
                start = index + 1

    def _find_declarators(self, span: range) -> list[tuple[int, range]]:
        parts = self._source.split_at_commas(span)
        names = (self._source.find_declared_name(part, has_type=part is not parts[0]) for part in parts)
        return [(name, part) for name, part in zip(names, parts, strict=True) if name is not None]

    def _rewrite_device_variables(self, span: range, function: Declaration | None) -> bool:
        """Register the device variables in `span` with the runtime, and return whether it declares any."""
        source = self._source
        specifiers = {self._tokens[index]: index for index in source.iter_outermost(source.strip_initializer(span))}
        if "[" in specifiers and source.get_token(source.partners[specifiers["["]] + 1) in _SPACES:
            return False  # a lambda
        space = next((name for token, name in _SPACES.items() if token in specifiers), None)
        if not space and function and not function.runs_on_host and "static" in specifiers:
            space = "device" if "const" not in specifiers or "*" in specifiers else None
        if not space or specifiers.keys() & {"constexpr", "template", "typedef", "using"}:
            return False
        if "alignas" in specifiers:
            self._remove_span(range(specifiers["alignas"], source.partners[specifiers["alignas"] + 1] + 1))
        if space == "shared" and "extern" in specifiers:
            self._rewrite_dynamic_shared(span, specifiers["extern"], is_local=function is not None)
        elif "extern" not in specifiers or source.strip_initializer(span) != span:
            if (function or space == "shared") and "static" not in specifiers:
                self._before[span.start] += " static "
            for name, part in self._find_declarators(span):
                end = source.strip_initializer(part).stop
                self._before[source.partners[end - 1] if self._tokens[end - 1] == "}" else end] += _ALIGNED
                call = f'sim::declare(sim::Space::{space}, "{self._tokens[name]}", {self._tokens[name]});'
                prefix = " " if function else f" static bool {self._generate_name('is')} = "
                self._after[span.stop] += prefix + call
        return True

    def _rewrite_dynamic_shared(self, span: range, extern: int, is_local: bool) -> None:
        for index, part in self._find_declarators(span):
            name = self._tokens[index]
            call = f'sim::declare_dynamic("{name}", {name});'
            if is_local:  # g++ ignores a symbol's name inside a template
                self._replaced[extern], self._replaced[index] = "typedef", (alias := self._generate_name(name))
                self._after[span.stop] += f" {alias}& {name} = *({alias}*)sim::dynamic_shared; {call}"
            else:
                self._before[part.stop] += _DYNAMIC_SYMBOL
                self._after[span.stop] += f" static bool {self._generate_name('is')} = {call}"

    def _rewrite_local_arrays(self, span: range, may_wrap: bool) -> None:
        source, first_item = self._source, self._source.split_at_commas(span)[0]
        outer = [self._tokens[index] for index in source.iter_outermost(source.strip_initializer(first_item))]
        is_declaration = all(token.isidentifier() or token in ("::", "<", "*", "[", "(", "{") for token in outer)
        if not outer or not is_declaration or not outer[0].isidentifier() or _NOT_IN_LOCAL_ARRAY & set(outer):
            return
        if outer[0] in ("if", "for", "while", "switch") or source.find_parameter_list(first_item) is not None:
            return
        declarators = self._find_declarators(span)
        for index, part in declarators if declarators and declarators[0][1].start == span.start else ():
            name = self._tokens[index]
            if source.get_token(index + 1) != "[":
                continue
            is_wrapped = may_wrap and source.get_tokens(span).count(name) == 1
            self._replaced[index] = storage = self._generate_name(name) if is_wrapped else name
            self._after[span.stop] += f' static_assert(__builtin_constant_p(sizeof {storage}), "{_VLA_MESSAGE}");'
            if is_wrapped:
                is_initialized = source.strip_initializer(part) != part or self._tokens[part.stop - 1] == "}"
                default = f"__is_trivially_constructible(decltype({storage})) ? nullptr : {storage}"
                initial = storage if is_initialized else default
                self._after[span.stop] += (
                    f' sim::Local<decltype({storage})> {storage}_checked("{name}", {initial});'
                    f" auto& {name} = {storage}_checked.values;"
                )
