// Under nvcc, torch's complex numbers bring Thrust's, and those bring this header for one name. In CUDA 13.0 it brings
// much of CUB and libcu++ in turn, which costs each pass of the compiler a tenth of its time.
#include <thrust/detail/config.h>

#if defined(HUBKERNELS_FOR_COMPLEX) && THRUST_MAJOR_VERSION == 3 && THRUST_MINOR_VERSION == 0
THRUST_NAMESPACE_BEGIN
template <typename T>
struct proclaim_trivially_relocatable;
THRUST_NAMESPACE_END
#else
#include_next <thrust/type_traits/is_trivially_relocatable.h>
#endif
