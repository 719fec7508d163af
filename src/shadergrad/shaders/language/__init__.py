"""The front end of the shader compiler: WGSL text in, a typed tree out. WebGPU compiles WGSL itself and never loads it.

`source` cuts the text into phrases at braces and semicolons, `syntax` parses one phrase, `phrases` types one, and
`functions` and `program` put them together. Kernels repeat most of their lines, within a shader and between shaders, so
a phrase is parsed once for its text, and typed once for what its names mean.
"""
