data { int N; matrix[N, 20] x; array[N] int<lower=0, upper=1> y; }
parameters { vector[20] beta; }
model { beta ~ std_normal(); y ~ bernoulli_logit_glm(x, 0, beta); }
