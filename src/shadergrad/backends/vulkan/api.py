"""The part of Vulkan that the backend uses, under Khronos's names without their prefix.

tests/backends/vulkan/test_declarations.py checks all of it against the official header. Handles are taken to be
pointers, which holds on 64-bit systems.
"""

from ctypes import c_char, c_char_p, c_float, c_int32, c_size_t, c_uint32, c_uint64, c_void_p

from shadergrad.backends.vulkan.declaring import Handle, excerpt, function, procedure, structure

u32, u64, pointer = c_uint32, c_uint64, c_void_p

API_VERSION_1_1 = 1 << 22 | 1 << 12
API_VERSION_1_3 = 1 << 22 | 3 << 12
SUCCESS = 0
NOT_READY = 1
TIMEOUT = 2
ERROR_OUT_OF_HOST_MEMORY = -1
ERROR_OUT_OF_DEVICE_MEMORY = -2
ERROR_INITIALIZATION_FAILED = -3
ERROR_DEVICE_LOST = -4
ERROR_MEMORY_MAP_FAILED = -5
ERROR_LAYER_NOT_PRESENT = -6
ERROR_INCOMPATIBLE_DRIVER = -9
ERROR_TOO_MANY_OBJECTS = -10
ERROR_UNKNOWN = -13
ERROR_OUT_OF_POOL_MEMORY = -1000069000

INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR = 1
PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU = 1
PHYSICAL_DEVICE_TYPE_DISCRETE_GPU = 2
PHYSICAL_DEVICE_TYPE_CPU = 4
QUEUE_GRAPHICS_BIT = 1
QUEUE_COMPUTE_BIT = 2
MEMORY_PROPERTY_DEVICE_LOCAL_BIT = 1
MEMORY_PROPERTY_HOST_VISIBLE_BIT = 2
MEMORY_PROPERTY_HOST_COHERENT_BIT = 4
MEMORY_PROPERTY_HOST_CACHED_BIT = 8
BUFFER_USAGE_TRANSFER_SRC_BIT = 1
BUFFER_USAGE_TRANSFER_DST_BIT = 2
BUFFER_USAGE_UNIFORM_BUFFER_BIT = 0x10
BUFFER_USAGE_STORAGE_BUFFER_BIT = 0x20
DESCRIPTOR_TYPE_UNIFORM_BUFFER = 6
DESCRIPTOR_TYPE_STORAGE_BUFFER = 7
SHADER_STAGE_COMPUTE_BIT = 0x20
PIPELINE_BIND_POINT_COMPUTE = 1
PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT = 2
PIPELINE_STAGE_COMPUTE_SHADER_BIT = 0x800
PIPELINE_STAGE_TRANSFER_BIT = 0x1000
PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT = 0x2000
PIPELINE_STAGE_HOST_BIT = 0x4000
ACCESS_SHADER_READ_BIT = 0x20
ACCESS_SHADER_WRITE_BIT = 0x40
ACCESS_TRANSFER_READ_BIT = 0x800
ACCESS_TRANSFER_WRITE_BIT = 0x1000
ACCESS_HOST_READ_BIT = 0x2000
COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT = 1
COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT = 4
QUERY_TYPE_TIMESTAMP = 2
QUERY_RESULT_64_BIT = 1
SUBGROUP_FEATURE_BASIC_BIT = 1
SUBGROUP_FEATURE_ARITHMETIC_BIT = 4
SUBGROUP_FEATURE_SHUFFLE_BIT = 0x10
SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE = 2
SCOPE_SUBGROUP_KHR = 3
COMPONENT_TYPE_FLOAT16_KHR = 0
COMPONENT_TYPE_FLOAT32_KHR = 1
COMPONENT_TYPE_BFLOAT16_KHR = 1000141000

# fmt: off
ApplicationInfo = structure(
    0, pApplicationName=c_char_p, applicationVersion=u32, pEngineName=c_char_p, engineVersion=u32, apiVersion=u32,
)
InstanceCreateInfo = structure(
    1, flags=u32, pApplicationInfo=pointer, enabledLayerCount=u32, ppEnabledLayerNames=pointer,
    enabledExtensionCount=u32, ppEnabledExtensionNames=pointer,
)
DeviceQueueCreateInfo = structure(2, flags=u32, queueFamilyIndex=u32, queueCount=u32, pQueuePriorities=pointer)
DeviceCreateInfo = structure(
    3, flags=u32, queueCreateInfoCount=u32, pQueueCreateInfos=pointer, enabledLayerCount=u32,
    ppEnabledLayerNames=pointer, enabledExtensionCount=u32, ppEnabledExtensionNames=pointer, pEnabledFeatures=pointer,
)
ExtensionProperties = structure(extensionName=c_char * 256, specVersion=u32)
QueueFamilyProperties = excerpt(24, queueFlags=(0, u32), timestampValidBits=(8, u32))
PhysicalDeviceLimits = excerpt(
    504, maxStorageBufferRange=(28, u32), maxPushConstantsSize=(32, u32),
    maxPerStageDescriptorStorageBuffers=(76, u32), maxDescriptorSetStorageBuffers=(108, u32),
    maxComputeSharedMemorySize=(216, u32), maxComputeWorkGroupInvocations=(232, u32),
    maxComputeWorkGroupSize=(236, u32 * 3), minUniformBufferOffsetAlignment=(320, u64), timestampPeriod=(424, c_float),
)
PhysicalDeviceProperties = excerpt(
    824, apiVersion=(0, u32), driverVersion=(4, u32), deviceType=(16, u32), deviceName=(20, c_char * 256),
    limits=(296, PhysicalDeviceLimits),
)
PhysicalDeviceProperties2 = structure(1000059001, properties=PhysicalDeviceProperties)
PhysicalDeviceSubgroupProperties = structure(
    1000094000, subgroupSize=u32, supportedStages=u32, supportedOperations=u32, quadOperationsInAllStages=u32,
)
PhysicalDeviceSubgroupSizeControlProperties = structure(
    1000225000, minSubgroupSize=u32, maxSubgroupSize=u32, maxComputeWorkgroupSubgroups=u32,
    requiredSubgroupSizeStages=u32,
)
PhysicalDeviceFloatControlsProperties = structure(
    1000197000, denormBehaviorIndependence=u32, roundingModeIndependence=u32, _signed_zeros=u32 * 3,
    shaderDenormPreserveFloat16=u32, _other_denorms=u32 * 5, shaderRoundingModeRTEFloat16=u32, _other_modes=u32 * 5,
)
PhysicalDeviceCooperativeMatrixPropertiesKHR = structure(1000506002, cooperativeMatrixSupportedStages=u32)
CooperativeMatrixPropertiesKHR = structure(
    1000506001, MSize=u32, NSize=u32, KSize=u32, AType=u32, BType=u32, CType=u32, ResultType=u32,
    saturatingAccumulation=u32, scope=u32,
)

PhysicalDeviceFeatures = excerpt(220, robustBufferAccess=(0, u32), shaderInt16=(164, u32))
PhysicalDeviceFeatures2 = structure(1000059000, features=PhysicalDeviceFeatures)
PhysicalDevice16BitStorageFeatures = structure(
    1000083000, storageBuffer16BitAccess=u32, uniformAndStorageBuffer16BitAccess=u32, storagePushConstant16=u32,
    storageInputOutput16=u32,
)
PhysicalDeviceShaderFloat16Int8Features = structure(1000082000, shaderFloat16=u32, shaderInt8=u32)
PhysicalDeviceVulkanMemoryModelFeatures = structure(
    1000211000, vulkanMemoryModel=u32, vulkanMemoryModelDeviceScope=u32,
    vulkanMemoryModelAvailabilityVisibilityChains=u32,
)
PhysicalDeviceSubgroupSizeControlFeatures = structure(1000225002, subgroupSizeControl=u32, computeFullSubgroups=u32)
PhysicalDeviceCooperativeMatrixFeaturesKHR = structure(
    1000506000, cooperativeMatrix=u32, cooperativeMatrixRobustBufferAccess=u32,
)
PhysicalDeviceShaderBfloat16FeaturesKHR = structure(
    1000141000, shaderBFloat16Type=u32, shaderBFloat16DotProduct=u32, shaderBFloat16CooperativeMatrix=u32,
)

MemoryType = structure(propertyFlags=u32, heapIndex=u32)
MemoryHeap = structure(size=u64, flags=u32)
PhysicalDeviceMemoryProperties = structure(
    memoryTypeCount=u32, memoryTypes=MemoryType * 32, memoryHeapCount=u32, memoryHeaps=MemoryHeap * 16,
)
MemoryRequirements = structure(size=u64, alignment=u64, memoryTypeBits=u32)
MemoryAllocateInfo = structure(5, allocationSize=u64, memoryTypeIndex=u32)
MappedMemoryRange = structure(6, memory=Handle, offset=u64, size=u64)
BufferCreateInfo = structure(
    12, flags=u32, size=u64, usage=u32, sharingMode=u32, queueFamilyIndexCount=u32, pQueueFamilyIndices=pointer,
)
BufferCopy = structure(srcOffset=u64, dstOffset=u64, size=u64)

ShaderModuleCreateInfo = structure(16, flags=u32, codeSize=c_size_t, pCode=pointer)
PipelineShaderStageCreateInfo = structure(
    18, flags=u32, stage=u32, module=Handle, pName=c_char_p, pSpecializationInfo=pointer,
)
PipelineShaderStageRequiredSubgroupSizeCreateInfo = structure(1000225001, requiredSubgroupSize=u32)
ComputePipelineCreateInfo = structure(
    29, flags=u32, stage=PipelineShaderStageCreateInfo, layout=Handle, basePipelineHandle=Handle,
    basePipelineIndex=c_int32,
)
PushConstantRange = structure(stageFlags=u32, offset=u32, size=u32)
PipelineLayoutCreateInfo = structure(
    30, flags=u32, setLayoutCount=u32, pSetLayouts=pointer, pushConstantRangeCount=u32, pPushConstantRanges=pointer,
)

DescriptorBufferInfo = structure(buffer=Handle, offset=u64, range=u64)
DescriptorSetLayoutBinding = structure(
    binding=u32, descriptorType=u32, descriptorCount=u32, stageFlags=u32, pImmutableSamplers=pointer,
)
DescriptorSetLayoutCreateInfo = structure(32, flags=u32, bindingCount=u32, pBindings=pointer)
DescriptorPoolSize = structure(type=u32, descriptorCount=u32)
DescriptorPoolCreateInfo = structure(33, flags=u32, maxSets=u32, poolSizeCount=u32, pPoolSizes=pointer)
DescriptorSetAllocateInfo = structure(34, descriptorPool=Handle, descriptorSetCount=u32, pSetLayouts=c_char_p)
DescriptorUpdateTemplateEntry = structure(
    dstBinding=u32, dstArrayElement=u32, descriptorCount=u32, descriptorType=u32, offset=c_size_t, stride=c_size_t,
)
DescriptorUpdateTemplateCreateInfo = structure(
    1000085000, flags=u32, descriptorUpdateEntryCount=u32, pDescriptorUpdateEntries=pointer, templateType=u32,
    descriptorSetLayout=Handle, pipelineBindPoint=u32, pipelineLayout=Handle, set=u32,
)

CommandPoolCreateInfo = structure(39, flags=u32, queueFamilyIndex=u32)
CommandBufferAllocateInfo = structure(40, commandPool=Handle, level=u32, commandBufferCount=u32)
CommandBufferBeginInfo = structure(42, flags=u32, pInheritanceInfo=pointer)
MemoryBarrier = structure(46, srcAccessMask=u32, dstAccessMask=u32)
FenceCreateInfo = structure(8, flags=u32)
QueryPoolCreateInfo = structure(11, flags=u32, queryType=u32, queryCount=u32, pipelineStatistics=u32)
SubmitInfo = structure(
    4, waitSemaphoreCount=u32, pWaitSemaphores=pointer, pWaitDstStageMask=pointer, commandBufferCount=u32,
    pCommandBuffers=pointer, signalSemaphoreCount=u32, pSignalSemaphores=pointer,
)
# fmt: on

_CREATE = function(Handle, pointer, pointer, pointer)
_CREATE_SLOWLY = function(Handle, pointer, pointer, pointer, may_block=True)
_DESTROY = procedure(Handle, Handle, pointer)

GLOBAL_FUNCTIONS = {"CreateInstance": function(pointer, pointer, pointer, may_block=True)}
INSTANCE_FUNCTIONS = {
    "EnumeratePhysicalDevices": function(Handle, pointer, pointer, may_block=True),
    "EnumerateDeviceExtensionProperties": function(Handle, pointer, pointer, pointer),
    "GetPhysicalDeviceProperties": procedure(Handle, pointer),
    "GetPhysicalDeviceProperties2": procedure(Handle, pointer),
    "GetPhysicalDeviceFeatures2": procedure(Handle, pointer),
    "GetPhysicalDeviceMemoryProperties": procedure(Handle, pointer),
    "GetPhysicalDeviceQueueFamilyProperties": procedure(Handle, pointer, pointer),
    "GetPhysicalDeviceCooperativeMatrixPropertiesKHR": function(Handle, pointer, pointer),
    "CreateDevice": _CREATE_SLOWLY,
}
DEVICE_FUNCTIONS = {
    "GetDeviceQueue": procedure(Handle, u32, u32, pointer),
    "CreateBuffer": _CREATE,
    "DestroyBuffer": _DESTROY,
    "GetBufferMemoryRequirements": procedure(Handle, Handle, pointer),
    "AllocateMemory": _CREATE_SLOWLY,
    "FreeMemory": _DESTROY,
    "BindBufferMemory": function(Handle, Handle, Handle, u64),
    "MapMemory": function(Handle, Handle, u64, u64, u32, pointer),
    "FlushMappedMemoryRanges": function(Handle, u32, pointer),
    "InvalidateMappedMemoryRanges": function(Handle, u32, pointer),
    "CreateShaderModule": _CREATE,
    "DestroyShaderModule": _DESTROY,
    "CreateDescriptorSetLayout": _CREATE,
    "CreatePipelineLayout": _CREATE,
    "CreateDescriptorUpdateTemplate": _CREATE,
    "CreateComputePipelines": function(Handle, Handle, u32, pointer, pointer, pointer, may_block=True),
    "DestroyPipeline": _DESTROY,
    "CreateDescriptorPool": _CREATE,
    "DestroyDescriptorPool": _DESTROY,
    "ResetDescriptorPool": function(Handle, Handle, u32),
    "AllocateDescriptorSets": function(Handle, pointer, pointer),
    "UpdateDescriptorSetWithTemplate": procedure(Handle, Handle, Handle, pointer, is_hot=True),
    "CreateCommandPool": _CREATE,
    "DestroyCommandPool": _DESTROY,
    "ResetCommandPool": function(Handle, Handle, u32),
    "AllocateCommandBuffers": function(Handle, pointer, pointer),
    "BeginCommandBuffer": function(Handle, pointer),
    "EndCommandBuffer": function(Handle),
    "CmdBindPipeline": procedure(Handle, u32, Handle, is_hot=True),
    "CmdBindDescriptorSets": procedure(Handle, u32, Handle, u32, u32, pointer, u32, pointer, is_hot=True),
    "CmdPushConstants": procedure(Handle, Handle, u32, u32, u32, pointer, is_hot=True),
    "CmdDispatch": procedure(Handle, u32, u32, u32, is_hot=True),
    "CmdPipelineBarrier": procedure(Handle, u32, u32, u32, u32, pointer, u32, pointer, u32, pointer, is_hot=True),
    "CmdCopyBuffer": procedure(Handle, Handle, Handle, u32, pointer, is_hot=True),
    "CreateQueryPool": _CREATE,
    "CmdResetQueryPool": procedure(Handle, Handle, u32, u32),
    "CmdWriteTimestamp": procedure(Handle, u32, Handle, u32),
    "GetQueryPoolResults": function(Handle, Handle, u32, u32, c_size_t, pointer, u64, u32),
    "CreateFence": _CREATE,
    "ResetFences": function(Handle, u32, pointer),
    "GetFenceStatus": function(Handle, Handle),
    "WaitForFences": function(Handle, u32, pointer, u32, u64, may_block=True),
    "QueueSubmit": function(Handle, u32, pointer, Handle, may_block=True),
}
