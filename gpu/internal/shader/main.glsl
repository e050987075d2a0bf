// Every shader includes this after its PARAMS, and then defines run. Its first constant is THREADS, the
// size of a workgroup, which is at most 256.

layout(local_size_x_id = 0) in;

// This is SignedZeroInfNanPreserve for 32 bits. Without it, a driver may assume that no NaN occurs.
spirv_execution_mode(capabilities = [4466], 4461, 32);

layout(push_constant, scalar) uniform Launch {
    Params p;
    uint groups;
};

// thread counts the invocations of a workgroup.
#define thread gl_LocalInvocationID.x

// run does the work of one workgroup.
void run(uint group);

void main() {
    // Long dispatches are folded into rows, and the last may have spare workgroups.
    uint group = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
    if (group < groups) run(group);
}
