"""The optional features that kernels can use: which a device has, and what enables them."""

from ctypes import byref
from typing import Any

from shadergrad.backends.vulkan import api
from shadergrad.backends.vulkan.declaring import chained
from shadergrad.backends.vulkan.instance import PhysicalDevice, listed
from shadergrad.core.runtime.backend import MatrixShape
from shadergrad.shaders.family import COOPERATIVE_MATRIX, NATIVE_BFLOAT16, NATIVE_FLOAT16, ROUNDS_FLOAT16, SUBGROUPS

_FLOAT16 = b"VK_KHR_shader_float16_int8"
_BFLOAT16 = b"VK_KHR_shader_bfloat16"
_FLOAT_CONTROLS = b"VK_KHR_shader_float_controls"
_MEMORY_MODEL = b"VK_KHR_vulkan_memory_model"
_SIZE_CONTROL = b"VK_EXT_subgroup_size_control"
_MATRIX = b"VK_KHR_cooperative_matrix"
_PORTABILITY = b"VK_KHR_portability_subset"  # must be enabled where it is offered

_SUBGROUP_OPERATIONS = (
    api.SUBGROUP_FEATURE_BASIC_BIT | api.SUBGROUP_FEATURE_ARITHMETIC_BIT | api.SUBGROUP_FEATURE_SHUFFLE_BIT
)


class Features:
    """`extensions` and `structures` go to the device's creation, and the rest into its `Limits`."""

    def __init__(self, device: PhysicalDevice, *, portable: bool, robust: bool) -> None:
        self._vk, self._device, self.is_robust = device.instance.vk, device.handle, robust
        offered = listed(self._vk.EnumerateDeviceExtensionProperties, api.ExtensionProperties, device.handle, None)
        self._offered = {extension.extensionName for extension in offered}
        self.extensions = [_PORTABILITY] if _PORTABILITY in self._offered else []
        self.structures = [api.PhysicalDeviceFeatures2()]
        self.structures[0].features.robustBufferAccess = robust  # every device has it
        self.names: set[str] = set()
        self.subgroup_size = 0
        self.most_subgroups = 0  # in a group whose subgroups are held to that size
        self.matrix_shapes: tuple[MatrixShape, ...] = ()
        if not portable:
            self._enable_16_bit_types()
            self._enable_subgroups()
            if {NATIVE_FLOAT16, SUBGROUPS} <= self.names:
                self._enable_matrices()

    def _supported(self, kind: Any, extension: bytes | None = None) -> Any:
        """All false without the extension."""
        answer = kind()
        if extension is None or extension in self._offered:
            self._vk.GetPhysicalDeviceFeatures2(self._device, byref(api.PhysicalDeviceFeatures2(pNext=answer)))
        return answer

    def _properties(self, kind: Any) -> Any:
        answer = kind()
        self._vk.GetPhysicalDeviceProperties2(self._device, byref(api.PhysicalDeviceProperties2(pNext=answer)))
        return answer

    def _enable(self, extension: bytes, wanted: Any) -> None:
        self.extensions.append(extension)
        self.structures.append(wanted)

    def _enable_16_bit_types(self) -> None:
        core = api.PhysicalDeviceFeatures2()
        self._vk.GetPhysicalDeviceFeatures2(self._device, byref(core))
        storage = self._supported(api.PhysicalDevice16BitStorageFeatures)
        half = self._supported(api.PhysicalDeviceShaderFloat16Int8Features, _FLOAT16)
        if not (core.features.shaderInt16 and storage.storageBuffer16BitAccess and half.shaderFloat16):
            return
        self.structures[0].features.shaderInt16 = True
        self.structures.append(api.PhysicalDevice16BitStorageFeatures(storageBuffer16BitAccess=True))
        self._enable(_FLOAT16, api.PhysicalDeviceShaderFloat16Int8Features(shaderFloat16=True))
        self.names.add(NATIVE_FLOAT16)
        self._enable_rounding()
        brain = self._supported(api.PhysicalDeviceShaderBfloat16FeaturesKHR, _BFLOAT16)
        if brain.shaderBFloat16Type:
            self._enable(_BFLOAT16, brain)
            self.names.add(NATIVE_BFLOAT16)

    def _enable_rounding(self) -> None:
        """Only where float16 can have modes of its own, and leave float32 as it is."""
        if _FLOAT_CONTROLS not in self._offered:
            return
        modes = self._properties(api.PhysicalDeviceFloatControlsProperties)
        independence = (modes.denormBehaviorIndependence, modes.roundingModeIndependence)
        is_independent = api.SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE not in independence
        if is_independent and modes.shaderRoundingModeRTEFloat16 and modes.shaderDenormPreserveFloat16:
            self.extensions.append(_FLOAT_CONTROLS)
            self.names.add(ROUNDS_FLOAT16)

    def _enable_subgroups(self) -> None:
        """Only where a pipeline can demand full subgroups of one size. Elsewhere a kernel couldn't count on it."""
        control = self._supported(api.PhysicalDeviceSubgroupSizeControlFeatures, _SIZE_CONTROL)
        if not (control.subgroupSizeControl and control.computeFullSubgroups):
            return
        subgroups = self._properties(api.PhysicalDeviceSubgroupProperties)
        sizes = self._properties(api.PhysicalDeviceSubgroupSizeControlProperties)
        in_compute = subgroups.supportedStages & sizes.requiredSubgroupSizeStages & api.SHADER_STAGE_COMPUTE_BIT
        if in_compute and subgroups.supportedOperations & _SUBGROUP_OPERATIONS == _SUBGROUP_OPERATIONS:
            self._enable(_SIZE_CONTROL, control)
            self.subgroup_size = min(max(subgroups.subgroupSize, sizes.minSubgroupSize), sizes.maxSubgroupSize)
            self.most_subgroups = sizes.maxComputeWorkgroupSubgroups
            self.names.add(SUBGROUPS)

    def _enable_matrices(self) -> None:
        model = self._supported(api.PhysicalDeviceVulkanMemoryModelFeatures, _MEMORY_MODEL)
        matrix = self._supported(api.PhysicalDeviceCooperativeMatrixFeaturesKHR, _MATRIX)
        if not (model.vulkanMemoryModel and matrix.cooperativeMatrix):
            return
        stages = self._properties(api.PhysicalDeviceCooperativeMatrixPropertiesKHR).cooperativeMatrixSupportedStages
        if stages & api.SHADER_STAGE_COMPUTE_BIT and (shapes := self._shapes()):
            matrix.cooperativeMatrixRobustBufferAccess &= self.is_robust
            self._enable(_MEMORY_MODEL, model)
            self._enable(_MATRIX, matrix)
            self.matrix_shapes = shapes
            self.names.add(COOPERATIVE_MATRIX)

    def _shapes(self) -> tuple[MatrixShape, ...]:
        """Those that multiply 16-bit floats and sum in float32."""
        operands = {api.COMPONENT_TYPE_FLOAT16_KHR: "float16"}
        if self._supported(api.PhysicalDeviceShaderBfloat16FeaturesKHR, _BFLOAT16).shaderBFloat16CooperativeMatrix:
            operands[api.COMPONENT_TYPE_BFLOAT16_KHR] = "bfloat16"
        query = self._vk.GetPhysicalDeviceCooperativeMatrixPropertiesKHR
        shapes = (
            MatrixShape(operands[item.AType], item.MSize, item.NSize, item.KSize)
            for item in listed(query, api.CooperativeMatrixPropertiesKHR, self._device)
            if item.AType == item.BType
            and item.AType in operands
            and item.CType == item.ResultType == api.COMPONENT_TYPE_FLOAT32_KHR
            and item.scope == api.SCOPE_SUBGROUP_KHR
            and not item.saturatingAccumulation
        )
        return tuple(dict.fromkeys(shapes))

    def chain(self) -> Any:
        return chained(*self.structures)
