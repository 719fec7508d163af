fn value(i: i32) -> u32 {
    let key0: u32 = key_at(0);
    let key1: u32 = key_at(1);
    let key2: u32 = key0 ^ key1 ^ ${KEY_PARITY}u;
    var a: u32 = key0;
    var b: u32 = key1 + u32(${"i >> 1u" if BOTH_WORDS else "i"});
    #if HAS_FIRST_COUNTER
    b += first_counter_at(0);
    #end
    #for group, rotations in enumerate(ROTATIONS, 1)
    #for rotation in rotations
    a += b;
    b = ((b << ${rotation}u) | (b >> ${32 - rotation}u)) ^ a;
    #end
    a += key${group % 3};
    b += key${(group + 1) % 3} + ${group}u;
    #end
    return ${"select(a, b, (i & 1) == 1)" if BOTH_WORDS else "a ^ b"};
}
