// Four terms as a loader gives them. Halves stay packed until they are used: unpacking would wait for the load.
#if FETCHED == T4
fn no_terms() -> ${T4} { return ${T4}(${T}(0)); }
fn unpacked(terms: ${T4}) -> ${T4} { return terms; }
#else
fn no_terms() -> vec2u { return vec2u(0u); }
fn unpacked(terms: vec2u) -> vec4f { return unpack_${HALF}(terms); }
#end
