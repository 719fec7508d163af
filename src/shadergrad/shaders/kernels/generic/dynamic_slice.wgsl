#include region.wgsl

fn value(i: i32) -> ${T} { return x_at(destination(i)); }
