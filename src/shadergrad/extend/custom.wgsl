// The user's text, after accessors that give zero outside an input instead of reading other memory.
#for name, (given, dtype, _) in zip(NAMES, INPUTS)
fn ${name}_at(i: i32) -> ${scalar_type(dtype)} {
    if (i < 0 || i >= u.${name}_size) { return ${scalar_type(dtype)}(${'0u' if dtype.itemsize == 8 else '0'}); }
    return ${given}_at(i);
}
#end

${SOURCE}
