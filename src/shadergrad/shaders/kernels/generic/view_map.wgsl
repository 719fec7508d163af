${VIEW}
#if UNIT == "quad"
fn quad(q: i32) -> ${T4} { return viewed_lanes(min(vec4i(4 * q) + vec4i(0, 1, 2, 3), vec4i(u.elements - 1))); }
#else
fn value(i: i32) -> ${T} { return viewed_at(i); }
#end
