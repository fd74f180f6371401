#ifndef __SKIP_INTERNAL_FATBINARY_HEADERS
#include "fatbinary_section.h"
#endif
#define __CUDAFATBINSECTION  ".nvFatBinSegment"
#define __CUDAFATBINDATASECTION  ".nv_fatbin"
#ifdef __cplusplus
extern "C" {
#endif

static const unsigned long long fatbinData[] __attribute__ ((section (__CUDAFATBINDATASECTION)))= {0x00100001ba55ed50ull,0x0000000000000168ull,0x0000005001010001ull,0x0000000000000118ull,
0x0000004000000000ull,0x0000005000090000ull,0x0000000000000000ull,0x0000000000000011ull,
0x0000000000000000ull,0x0000000000000000ull,0x0000000000000048ull,0x0000000000000000ull,
0x0a0a0a0a0a0a0a0aull,0x6e6f69737265762eull,0x61742e0a302e3920ull,0x5f6d732074656772ull,
0x726464612e0a3038ull,0x657a69735f737365ull,0x2e0a0a0a0a343620ull,0x20656c6269736976ull,
0x5f207972746e652eull,0x69506c6c6966345aull,0x6d617261702e0a28ull,0x5a5f203436752e20ull,
0x5f69506c6c696634ull,0x0a305f6d61726170ull,0x6765722e0a7b0a29ull,0x7225203233622e20ull,
0x65722e0a3b3e323cull,0x25203436622e2067ull,0x0a0a3b3e333c6472ull,0x617261702e646c0aull,
0x7225203436752e6dull,0x345a5f5b202c3164ull,0x705f69506c6c6966ull,0x3b5d305f6d617261ull,
0x6f742e617476630aull,0x2e6c61626f6c672eull,0x3264722520343675ull,0x0a3b31647225202cull,
0x203233752e766f6dull,0x0a3b31202c317225ull,0x61626f6c672e7473ull,0x255b203233752e6cull,
0x7225202c5d326472ull,0x0a3b7465720a3b31ull,0x000000000a0a7d0aull
};

#ifdef __cplusplus
}
#endif

#ifdef __cplusplus
extern "C" {
#endif
static const __fatBinC_Wrapper_t __fatDeviceText __attribute__ ((aligned (8))) __attribute__ ((section (__CUDAFATBINSECTION)))= 
	{ 0x466243b1, 2, fatbinData, (void**)__cudaPrelinkedFatbins };
#ifdef __cplusplus
}
#endif
