// A long sum is split into parts, each a copy of the output that covers some of the terms.
fn value(i: i32) -> ${T} {
    #if SPLIT
    let first = quotient(i, u.outputs) * u.part_terms;
    return combine_terms(modulo(i, u.outputs), first, min(first + u.part_terms, u.terms));
    #else
    return combine_terms(i, 0, u.terms);
    #end
}
