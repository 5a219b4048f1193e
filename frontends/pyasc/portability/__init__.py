"""What pyasc would reject in a kernel, or translate to something else. tilemu gives all of it its Python meaning.

pyasc translates a kernel before it runs, so a branch that no launch takes counts too. The search therefore reads the
source as pyasc does: it computes compile-time values, and follows only the types of runtime ones.
"""
