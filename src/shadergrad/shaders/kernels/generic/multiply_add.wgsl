        let product: ${T} = ${scalar_call("multiply", RESULT, "x", "y")};
        total = ${scalar_call("add", RESULT, "total", "product")};
