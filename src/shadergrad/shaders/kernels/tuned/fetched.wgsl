// Four terms as a loader gives them. Halves stay packed until they are used: unpacking would wait for the load.
#if FETCH == "quad_pair"
// Matrix hardware takes eight, from an even quad on, and never unpacks them.
fn no_terms() -> vec4u { return vec4u(0u); }
#for name in [name for name, dtype, _ in INPUTS[:2] if dtype.itemsize == 2]
fn ${name}_quad_pair(q: i32) -> vec4u { return ${name}_octet(q >> 1u); }
#end
#elif FETCHED == T4
fn no_terms() -> ${T4} { return ${T4}(${T}(0)); }
fn unpacked(terms: ${T4}) -> ${T4} { return terms; }
#else
fn no_terms() -> vec2u { return vec2u(0u); }
fn unpacked(terms: vec2u) -> vec4f { return unpack_${HALF}(terms); }
#end
