def apply(backward):
    return backward()
