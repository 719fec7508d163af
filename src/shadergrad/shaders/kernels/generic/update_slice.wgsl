#include region.wgsl

#if JOB != "save"
// Which element of the box lies at i, or -1.
fn source_of(i: i32) -> i32 {
    var rest = i;
    var index = 0;
    var stride = 1;
    #for axis in reversed(range(len(PLACES)))
    {
        let shifted = modulo(rest, u.size${axis}) - first${axis}();
        let position = quotient(shifted, u.step${axis});
        if (shifted < 0 || position >= u.inside${axis} || position * u.step${axis} != shifted) { return -1; }
        index += position * stride;
        stride *= u.inside${axis};
        rest = quotient(rest, u.size${axis});
    }
    #end
    return index;
}

fn updated(i: i32, n: i32) -> ${T} { return values_at(n); }
#end

#if JOB == "copy"
fn value(i: i32) -> ${T} {
    let n = source_of(i);
    if (n < 0) { return x_at(i); }
    return updated(i, n);
}
#else
#include overwrite.wgsl
#end
