#include <string.h>
{% include 'independent.h' %}


namespace {

// Takes the place of an array, so that the compiler sees one value.
template <typename T> struct _Uniform {
    T value;
    T operator[](size_t) const { return value; }
};

template <typename T> _Uniform<T> _first_of(const T* values) { return {values[0]}; }

template <typename T> bool _is_uniform(const T* values, size_t size) {
    while (--size && values[size] == values[0]) {}
    return !size;
}

}
