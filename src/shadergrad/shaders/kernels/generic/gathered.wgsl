fn value(i: i32) -> ${T} { return x_at(source_index(i)); }
#if UNIT == "quad"
fn aligned_quad(i: i32) -> ${T4} { return x_quad(source_index(i) >> 2u); }
#end
#include copied_quad.wgsl
