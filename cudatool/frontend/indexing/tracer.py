"""Executes a function symbolically in one pass: it takes both sides of a branch, runs a loop once and inlines calls."""

from collections import ChainMap
from collections.abc import Container, MutableMapping, Sequence
from contextlib import suppress
from dataclasses import replace

from tree_sitter import Node

from cudatool.core.geometry import WARP_SIZE, Dim3
from cudatool.frontend.indexing import terms
from cudatool.frontend.indexing.syntax import (
    SyntaxTree,
    get_children,
    get_field,
    get_text,
    iter_descendants,
    parse_number,
)
from cudatool.frontend.indexing.terms import AXES, LOOP_PREFIX, ONE, UNKNOWN, ZERO, Term, make_binary
from cudatool.frontend.indexing.trace import Access, Guard, Trace
from cudatool.frontend.source.declarations import Declaration
from cudatool.frontend.source.kernels import KernelDeclaration, KernelSource
from cudatool.frontend.source.tokens import TokenList, tokenize_source

_MAX_INLINED_DECLARATIONS = 200
_BUILTIN_VARIABLES = ("threadIdx", "blockIdx", "blockDim", "gridDim")
_COOPERATIVE_GROUP_METHODS = {"thread_index": "threadIdx", "group_index": "blockIdx", "group_dim": "blockDim"}
_OPERATOR_FUNCTIONS = {"min": "min", "max": "max", "__mul24": "*", "__umul24": "*"}
_CASTS = ("static_cast", "reinterpret_cast", "const_cast", "unsigned")


def trace_kernel(source: KernelSource, kernel: KernelDeclaration, pointers: Container[str]) -> Trace:
    """Trace `kernel`. `pointers` contains the names of its pointer parameters."""
    tracer = _Tracer(source, kernel.definition, Trace(), [])
    argument_list = TokenList(tokenize_source(kernel.template_arguments)[1:-1])
    arguments = [argument_list.get_tokens(item) for item in argument_list.split_at_commas(argument_list.span) if item]
    for index, parameter in enumerate(map(tokenize_source, kernel.template_parameters)):
        name_end = parameter.index("=") if "=" in parameter else len(parameter)
        value = arguments[index] if index < len(arguments) else parameter[name_end + 1 :]
        tracer.trace_statement(SyntaxTree(["auto", parameter[name_end - 1], "=", *value, ";"]).root)
    names = [parameter.name for parameter in kernel.parameters]
    values = [replace(ZERO, array=name) if name in pointers else terms.make_symbol(name) for name in names]
    with suppress(RecursionError):
        tracer.trace_function(values)
    return tracer.trace


def find_host_launch_block(source: KernelSource, kernel: KernelDeclaration) -> Dim3 | None:
    """Return the block dimensions with which the host code in `source` launches `kernel`, if they are constant."""
    name = kernel.definition.name
    for declaration in source.declarations:
        if declaration.body and {"<<<", name} <= set(declaration.tokens):
            tracer = _Tracer(source, declaration, Trace(), [])
            with suppress(RecursionError):
                tracer.trace_function([])
            extents = [term.evaluate({}) for term in tracer.trace.launch_blocks.get(name, ())]
            if extents and all(isinstance(extent, int) and extent > 0 for extent in extents):
                return Dim3(*extents)
    return None


def _parse_declarator(node: Node | None) -> tuple[str, list[Node | None]]:
    """Return the name in a declarator, and its array extents."""
    extents: list[Node | None] = []
    while node and node.type != "identifier":
        if node.type == "array_declarator":
            extents.insert(0, get_field(node, "size"))
        node = get_field(node, "declarator") or node.named_child(0) if node.named_child_count else None
    return get_text(node), extents


class _Tracer:
    """Traces one declaration. It shares `trace` and `inlined_names` with the tracers of the declarations it uses."""

    def __init__(self, source: KernelSource, declaration: Declaration, trace: Trace, inlined_names: list[str]) -> None:
        self._source, self._declaration, self.trace, self._inlined_names = source, declaration, trace, inlined_names
        self._tree = SyntaxTree(declaration.tokens)
        self._variables = ChainMap[str, Term]({"warpSize": terms.make_constant(WARP_SIZE)})
        self._return_value = UNKNOWN

    def _format_location(self, node: Node) -> str:
        return self._source.format_location(self._declaration.span[self._tree.get_token_index(node)])

    def _create_tracer(self, name: str, is_function: bool) -> "_Tracer | None":
        matches = (item for item in self._source.declarations if name in item.names and bool(item.body) == is_function)
        if len(self._inlined_names) >= _MAX_INLINED_DECLARATIONS or not (declaration := next(matches, None)):
            return None
        self._inlined_names.append(name)
        is_recursive = declaration is self._declaration
        return None if is_recursive else _Tracer(self._source, declaration, self.trace, self._inlined_names)

    def _get_variable(self, name: str) -> Term:
        self.trace.names.add(name)
        if name not in self._variables:
            if tracer := self._create_tracer(name.partition(".")[0], is_function=False):
                tracer.trace_statement(tracer._tree.root)
            self._variables.maps[-1][name] = tracer._variables.get(name, UNKNOWN) if tracer else UNKNOWN
        return self._variables[name]

    def _set_variable(self, name: str, value: Term, node: Node) -> None:
        if scope := next((scope for scope in self._variables.maps if name in scope), None):
            scope[name] = value
            if value.depends_on("blockIdx."):
                self.trace.coordinates.append((value, self._format_location(node)))

    def trace_function(self, arguments: Sequence[Term]) -> Term:
        definition = next(iter_descendants(self._tree.root, "function_definition"), self._tree.root)
        parameters = next(iter_descendants(get_field(definition, "declarator") or definition, "parameter_list"), None)
        for parameter, argument in zip(get_children(parameters), arguments, strict=False):
            name, extents = _parse_declarator(get_field(parameter, "declarator"))
            self._variables[name] = replace(argument, extents=tuple(map(self.evaluate, extents[1:])))
        self.trace_statement(get_field(definition, "body") or definition)
        return self._return_value

    def trace_statement(self, node: Node | None) -> None:
        if node is None:
            return
        enclosing_variables = self._variables
        if node.type in ("compound_statement", "for_statement"):
            self._variables = enclosing_variables.new_child()
        if node.type == "declaration":
            for declarator in node.children_by_field_name("declarator"):
                self._declare_variable(node, declarator)
        elif node.type == "enumerator":
            self._variables[get_text(get_field(node, "name"))] = self.evaluate(get_field(node, "value"))
        elif node.type == "for_statement":
            self._trace_loop(node)
        elif node.type == "if_statement":
            self._trace_branches(node)
        elif node.type == "return_statement":
            self._return_value = self.evaluate(next(iter(node.named_children), None))
        elif node.type.endswith("_expression"):
            self.evaluate(node)
        else:
            for child in node.named_children:
                self.trace_statement(child)
        self._variables = enclosing_variables

    def _declare_variable(self, declaration: Node, declarator: Node) -> None:
        name, extent_nodes = _parse_declarator(declarator)
        initializer = get_field(declarator, "value") or get_field(declarator, "parameters")
        is_list = initializer is None or initializer.type.endswith("_list")
        arguments = [initializer] if initializer and not is_list else get_children(initializer)
        specifiers = set(map(get_text, declaration.children))
        if "dim3" in specifiers:
            for axis, extent in zip(AXES, self._evaluate_dim3(arguments), strict=True):
                self._variables[f"{name}.{axis}"] = extent
        elif {"extern", "__shared__"} <= specifiers:
            self.trace.has_dynamic_shared = True
        elif "__shared__" in specifiers and extent_nodes:
            extents = self.trace.shared_arrays[name] = tuple(map(self.evaluate, extent_nodes))
            self._variables[name] = replace(ZERO, array=name, extents=extents[1:])
        else:
            values = [self.evaluate(argument) for argument in arguments]
            self._variables[name] = UNKNOWN
            self._set_variable(name, values[0] if len(values) == 1 and not extent_nodes else UNKNOWN, declarator)

    def _trace_assignments(self, node: Node | None) -> list[tuple[MutableMapping[str, Term], str, Term]]:
        """Trace `node`, and return the scope, name and previous value of each variable that it assigns."""
        snapshot = [(scope, name, value) for scope in self._variables.maps for name, value in scope.items()]
        self.trace_statement(node)
        return [(scope, name, value) for scope, name, value in snapshot if scope[name] is not value]

    def _trace_loop(self, node: Node) -> None:
        self.trace_statement(get_field(node, "initializer"))
        counter = f"{LOOP_PREFIX}{len(self.trace.loops)}"
        for scope, name, initial_value in self._trace_assignments(get_field(node, "update")):
            increment = make_binary("-", scope[name], initial_value)
            scope[name] = make_binary("+", initial_value, make_binary("*", terms.make_symbol(counter), increment))
        self.trace.loops[counter] = self.evaluate(get_field(node, "condition"))
        self.trace_statement(get_field(node, "body"))

    def _trace_branches(self, node: Node) -> None:
        condition = self.evaluate(get_field(node, "condition"))
        for branch in ("consequence", "alternative"):
            for scope, name, old_value in self._trace_assignments(get_field(node, branch)):
                if old_value is not UNKNOWN:
                    scope[name] = terms.make_conditional(condition, scope[name], old_value)
            condition = make_binary("==", condition, ZERO)

    def evaluate(self, node: Node | None, is_write: bool = False) -> Term:
        """Return the term for the expression `node`. With `is_write`, `node` is the target of an assignment."""
        if node is None:
            return UNKNOWN
        op, operand = get_text(get_field(node, "operator")), get_field(node, "argument")
        match node.type:
            case "number_literal" if (number := parse_number(get_text(node))) is not None:
                self.trace.literals.add(number)
                return terms.make_constant(number)
            case "identifier" | "type_identifier" | "qualified_identifier":
                return self._get_variable(get_text(node).rpartition("::")[2])
            case "field_expression":
                return self._evaluate_member(operand, get_text(get_field(node, "field")), is_write)
            case "binary_expression":
                return self._evaluate_binary(node, op)
            case "unary_expression":
                return make_binary("==" if op == "!" else op, ZERO, self.evaluate(operand))
            case "conditional_expression":
                fields = ("condition", "consequence", "alternative")
                return terms.make_conditional(*(self.evaluate(get_field(node, field)) for field in fields))
            case "cast_expression":
                return self.evaluate(get_field(node, "value"))
            case "assignment_expression":
                value = self.evaluate(get_field(node, "right"))
                return self._evaluate_assignment(get_field(node, "left"), op[:-1], value)
            case "update_expression":
                return self._evaluate_assignment(operand, op[0], ONE)
            case "call_expression":
                return self._evaluate_call(node)
            case "pointer_expression" if op == "&":
                return self._evaluate_address(operand)[0]
            case "subscript_expression" | "pointer_expression":
                self._record_access(*self._evaluate_address(node), is_write)
                return UNKNOWN
        values = [self.evaluate(child, is_write) for child in node.named_children]
        is_wrapper = node.type in ("parenthesized_expression", "condition_clause", "parameter_declaration")
        return values[-1] if values and is_wrapper else UNKNOWN

    def _evaluate_member(self, owner: Node | None, member: str, is_write: bool) -> Term:
        method = get_text(get_field(get_field(owner, "function"), "field"))
        if (builtin := _COOPERATIVE_GROUP_METHODS.get(method, get_text(owner))) in _BUILTIN_VARIABLES:
            self.trace.names.add(f"{builtin}.{member}")
            return terms.make_symbol(f"{builtin}.{member}")
        self._record_access(self.evaluate(owner, is_write), (), is_write)
        return self._get_variable(f"{get_text(owner)}.{member}")

    def _evaluate_binary(self, node: Node, op: str) -> Term:
        left_node, right_node = get_field(node, "left"), get_field(node, "right")
        left, right = self.evaluate(left_node), self.evaluate(right_node)
        orders = ((left, right, right_node, op in ("<=", ">")), (right, left, left_node, op in (">=", "<")))
        for position, limit, limit_node, includes_limit in orders if op in ("<", "<=", ">", ">=") else ():
            if position.is_known and position.depends_on("blockIdx.") and limit.is_uniform:
                guard = Guard(position, limit, get_text(limit_node), includes_limit, self._format_location(node))
                self.trace.guards.append(guard)
        return make_binary(op, left, right)

    def _evaluate_assignment(self, target: Node | None, op: str, value: Term) -> Term:
        if target is None:
            return UNKNOWN
        old_value = self.evaluate(target, is_write=True)
        self._set_variable(get_text(target), make_binary(op, old_value, value) if op else value, target)
        return old_value if op else value

    def _evaluate_address(self, node: Node | None) -> tuple[Term, tuple[Term, ...]]:
        """Return the address of an lvalue, and the subscripts in it."""
        if node is None or node.type not in ("subscript_expression", "pointer_expression"):
            return self.evaluate(node), ()
        operand = get_field(node, "argument")
        if node.type == "pointer_expression":
            return self.evaluate(operand), ()
        is_nested = operand and operand.type == node.type
        base, subscripts = self._evaluate_address(operand) if is_nested else (self.evaluate(operand), ())
        offset = subscript = self.evaluate(next(iter(get_children(get_field(node, "indices"))), None))
        for extent in base.extents:
            offset = make_binary("*", offset, extent)
        return replace(make_binary("+", base, offset), extents=base.extents[1:]), (*subscripts, subscript)

    def _record_access(self, address: Term, subscripts: tuple[Term, ...], is_write: bool) -> None:
        if address.array:
            self.trace.accesses.append(Access(address.array, address, subscripts, is_write))

    def _evaluate_call(self, node: Node) -> Term:
        function = get_field(node, "function")
        name = get_text(function).partition("<")[0].rpartition("::")[2]
        arguments = [self.evaluate(argument) for argument in get_children(get_field(node, "arguments"))]
        if launch := next(iter_descendants(node, "kernel_call_syntax"), None):
            self.trace.launch_blocks.setdefault(name, self._evaluate_dim3(get_children(launch)[1:2]))
            return UNKNOWN
        if len(arguments) == 1 and function and (name in _CASTS or function.type == "primitive_type"):
            return arguments[0]
        if tracer := self._create_tracer(name, is_function=True):
            return tracer.trace_function(arguments)
        if name in _OPERATOR_FUNCTIONS and len(arguments) == 2:
            return make_binary(_OPERATOR_FUNCTIONS[name], *arguments)
        for index, argument in enumerate(arguments):
            self._record_access(argument, (), index == 0 and name.startswith(("atomic", "store", "__st", "memcpy")))
        self.trace.names.add(name.rpartition(".")[2])
        return UNKNOWN

    def _evaluate_dim3(self, arguments: list[Node]) -> tuple[Term, ...]:
        """Return x, y and z of the `dim3` that is constructed from `arguments`."""
        if len(arguments) == 1 and get_text(get_field(arguments[0], "function")) == "dim3":
            return self._evaluate_dim3(get_children(get_field(arguments[0], "arguments")))
        if len(arguments) == 1 and self._get_variable(f"{get_text(arguments[0])}.y").is_known:
            return tuple(self._get_variable(f"{get_text(arguments[0])}.{axis}") for axis in "xyz")
        return (*map(self.evaluate, arguments), ONE, ONE, ONE)[:3]
