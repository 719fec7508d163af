fn value(i: i32) -> ${T} {
    let row = quotient(i, u.inner);
    let outer = quotient(row, u.length);
    let heads = min(outer, u.lists - 1) * (u.length + u.picks);
    let first_update = outer * u.picks * u.inner + modulo(i, u.inner);
    let original: ${T} = base_at(i);
    var pick = links_at(heads + modulo(row, u.length));
    if (pick < 0) { return original; }
    var total: ${T} = updates_at(first_update + pick * u.inner);
    #if COMBINE == "replace"
    return total;
    #else
    for (pick = links_at(heads + u.length + pick); pick >= 0; pick = links_at(heads + u.length + pick)) {
        let term: ${T} = updates_at(first_update + pick * u.inner);
        total = ${scalar_call(COMBINE, RESULT, "total", "term")};
    }
    return ${scalar_call(COMBINE, RESULT, "original", "total")};
    #end
}
