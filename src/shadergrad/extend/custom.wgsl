// The user's text, after accessors that give zero outside an input instead of reading other memory.
#for name, given, dtype in PLACES
fn ${name}_at(i: i32) -> ${scalar_type(dtype)} {
    if (i < 0 || i >= u.${name}_size) { return ${scalar_type(dtype)}(${'0u' if dtype.itemsize == 8 else '0'}); }
    #if JOINED
    return ${scalar_type(dtype)}(${given}_at(u.${name}_start + i));
    #else
    return ${given}_at(i);
    #end
}
#end

${SOURCE}
