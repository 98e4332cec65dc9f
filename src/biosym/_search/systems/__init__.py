"""The search for differential equations: propose by the weak form, choose by simulation."""
