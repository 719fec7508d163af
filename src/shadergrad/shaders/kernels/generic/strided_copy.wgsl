#include source_index.wgsl

fn value(i: i32) -> ${T} { return x_at(source_index(i)); }
