"""Lists the roles that the parameters of an elementwise user kernel can have."""

from cudatool.ops.roles import ParameterRoles

ROLES = ParameterRoles(
    name_patterns={"alpha|beta": "1"},
    check_problem=lambda problem: (
        None if problem.operands[0] == problem.operands[1] else "takes two arrays of one shape"
    ),
)
