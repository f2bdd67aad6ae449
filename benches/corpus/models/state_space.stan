data { int N; vector[N] y; }
parameters { real<lower=-1, upper=1> phi; real<lower=0> tau; real<lower=0> sigma; vector[N] z; }
model {
  vector[N] level = tau * z;
  for (t in 2:N) level[t] += phi * level[t - 1];
  tau ~ std_normal(); sigma ~ std_normal(); z ~ std_normal();
  y ~ normal(level, sigma);
}
