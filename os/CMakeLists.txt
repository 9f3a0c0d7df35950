aloft_library(os USES aloft_base)
