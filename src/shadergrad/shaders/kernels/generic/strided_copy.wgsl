// Where output element i lies in the input.
fn source_index(i: i32) -> i32 {
    var rest = i;
    var index = u.offset;
    #for axis in range(RANK - 1, 0, -1)
    index += modulo(rest, u.size${axis}) * u.stride${axis};
    rest = quotient(rest, u.size${axis});
    #end
    return index + rest * u.stride0;
}

#include gathered.wgsl
