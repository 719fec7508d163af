// Where a batch's first element is. Except in the mask, a row's elements are neighbours, and start a quad.
#for name in ["q", "k", "v", "result"] + ["mask"] * MASKED
fn ${name}_first(batch: i32) -> i32 {
    return u.${name}_start + quotient(batch, u.${name}_heads) * u.${name}_sequence + modulo(batch, u.${name}_heads) * u.${name}_head;
}
#end
